"""Fast ways to count and to sort rows. They know no metric."""
