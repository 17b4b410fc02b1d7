"""Word, Excel and PowerPoint files. anydoc parses them, once what it would miss is rewritten."""
