// Package dispatcher owns time: it cuts a flow's messages into rounds, releases each message when the flow's
// strategy says, retries what can be retried, and records every fate.
//
// [Core] decides. It has no goroutines or timers, and takes the time as an argument, so any clock can
// drive it. [Dispatcher] drives a core in real time, and [Virtual] on a clock that its caller sets.
//
// # Terms
//
// A flow's messages wait on its shelf, which has a log and an index.
//
// The log numbers messages in the order of their arrival, and stores them in pages. A page is freed once
// all its messages have left the log.
//
// A round is a range of the log that the strategy plans as a whole. The open round takes new messages until
// it closes, such as at a count or after a time-out. Several closed rounds may be releasing messages at once.
// A round releases a message when the message's turn comes, to be sent, delayed or dropped.
//
// The index holds messages in the order of the times at which they are due. A message moves there from the log
// if it has to wait long, for a delay, a retry or its sender's earlier messages, so that it does not keep
// its page from being freed. Failed messages are kept there too.
//
// A job is one attempt to deliver one message. It is in flight from when the core hands it out until its
// [Outcome] is reported. The outcome gives the message a [Fate].
//
// A commit is one atomic write to the shelf. It stores the core's state, moves messages to, within and
// out of the index, and frees pages. A restart goes on from the last commit.
//
// A ticket is the shelf's entry for a held request: a request whose device is still waiting for the upstream's
// answer. A ticket has no body, since the request stays with the process that has the device's connection.
//
// A period is a run of rounds that share one strategy and seed. Its pace is how far a strategy with a rate has got.
//
// A flush is an operator's command that makes all messages received so far due at once.
//
// # Crashes
//
// Messages are sent first and their fates committed afterwards, so a crash loses no message. It repeats the messages
// whose fates were not yet committed, and sending stops before they number more than [Config.Repeats].
package dispatcher
