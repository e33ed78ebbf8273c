"""What is known of items besides their labels, and the space that a GP sees it in. Private."""
