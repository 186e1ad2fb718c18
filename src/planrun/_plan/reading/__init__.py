"""From the text that a model or a person wrote to plain JSON values. Nothing here repairs or completes a plan."""
