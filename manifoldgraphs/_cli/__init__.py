"""The command `manifoldgraphs`, and the files that it reads and writes."""
