"""`pseudotrack track`: one tracker on one video, from its file to the file of its tracks."""
