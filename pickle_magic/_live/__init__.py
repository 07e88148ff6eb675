"""`--live`: the load test on the workers of the engine that is running, and a comparison of their modules with ours."""
