"""From a file, as people save it, to tables of cells."""
