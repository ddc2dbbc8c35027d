// Package results turns what became of each request into figures, a verdict and a report. A running test and a later
// reading of its results file go through the same code, so they agree.
//
// A visit is what one device does when it arrives: one request, or the steps of a scenario. In a proxy's journal it is a message.
//
// It serves the deviceflow command, and its names may change in any release.
package results
