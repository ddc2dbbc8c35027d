package dispatcher

// AddBusyFlows makes the scheduler's dispatchers behave as if so many others were committing too.
func (s *Scheduler) AddBusyFlows(n int64) { s.betweenCommits.Add(n) }
