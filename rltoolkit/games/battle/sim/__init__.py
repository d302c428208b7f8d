"""A small synthetic duel, fought by scripted players and recorded as a battle."""
