"""How well answers match the truth, and how sure that is. Every evaluation is made here."""
