"""Finding the lines, columns and tables of a PDF page, which stores only where its letters are."""
