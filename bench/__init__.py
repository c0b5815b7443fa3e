"""What is measured: data, training, results and their analysis."""
