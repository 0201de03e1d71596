"""With `text.encoder`, a sentence encoder turns the texts of each record into one vector."""
