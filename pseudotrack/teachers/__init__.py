"""Every tracker behind one interface, in one coordinate convention."""
