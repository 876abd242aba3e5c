"""Find a data set's tables and media: in a folder, in archives or on the Hub."""
