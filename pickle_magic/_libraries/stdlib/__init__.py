"""What is known of the standard library, by subject."""
