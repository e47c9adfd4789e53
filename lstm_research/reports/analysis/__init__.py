"""What the records show: statistics, comparisons and the audit."""
