"""What a job leaves behind: the predictions table, pictures, plots and the HTML report."""
