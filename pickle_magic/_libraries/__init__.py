"""What is known of each library."""
