"""`pseudotrack track`: one tracker on one video or on many, from their files to those of their tracks."""
