"""Result tables as Altair charts."""
