"""One module for each kind of loop. Each notes the loop's calls, and can switch its input."""
