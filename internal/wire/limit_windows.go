package wire

// FileLimit is a choice, since Windows sets no practical limit on handles.
func FileLimit() int { return 1 << 16 }
