"""The part of a fix that runs on workers. It travels inside the pickle as source, so a worker needs no pickle_magic.

On arrival these modules are run as one, without their imports of each other. So they import only names from each
other, no name is defined twice, and at their top they import only the standard library.
"""
