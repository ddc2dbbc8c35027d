package wire

// FileLimit returns how many files the process allows itself, since Windows sets no practical limit on handles.
func FileLimit() int { return 1 << 16 }
