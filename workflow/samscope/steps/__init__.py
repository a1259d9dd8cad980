"""One module for each kind of job, with a `run` function whose arguments are its flags."""
