package flow

// openFileLimit is a choice, since Windows sets no practical limit on handles.
func openFileLimit() int { return 1 << 16 }
