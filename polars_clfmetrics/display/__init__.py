"""Charts and the HTML report. They draw result tables and compute no metric."""
