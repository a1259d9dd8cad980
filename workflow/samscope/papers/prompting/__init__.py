"""The Prompting paper, which finds that people place points better than automated strategies."""
