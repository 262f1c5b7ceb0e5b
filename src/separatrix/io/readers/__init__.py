"""The readers turn files, as people save them, into tables of cells."""
