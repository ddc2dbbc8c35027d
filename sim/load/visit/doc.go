// Package visit is the sending side of a load test. A visit is what one device does when it arrives: one request, or the
// steps of a scenario.
//
// The proxy's own dispatcher runs over a source whose visits are made as they are read. Arrivals are open-loop: a visit
// begins when it is due, however many are still under way.
//
// It serves the deviceflow command, and its names may change in any release.
package visit
