"""What a run says: its summary, the HTML report and the CSV tables."""
