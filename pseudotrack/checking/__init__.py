"""`pseudotrack check`: can this installation run a recipe, on this hardware and with these weights?"""
