"""The online loop of section 4: joiner, guard and trainer."""
