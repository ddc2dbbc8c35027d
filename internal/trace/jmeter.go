package trace

import (
	"fmt"
	"slices"
	"strings"

	"github.com/dustin/go-humanize/english"

	"github.com/simdc/deviceflow/internal/sheet"
)

// isJMeterRow reports whether the present row is one of those that JMeter wrote without a header until version 3.
func isJMeterRow(t *table) bool {
	const dataType, success = 6, 7
	if len(t.names) <= success {
		return false
	}
	isOneOf := func(column int, words ...string) bool { return slices.Contains(words, strings.ToLower(t.Text(column))) }
	return isOneOf(dataType, "text", "bin", "") && isOneOf(success, "true", "false") && (isUnixTime(t.Text(0)) || sheet.IsTime(t.Text(0)))
}

// transactionMessage begins the responseMessage of a transaction.
const transactionMessage = "Number of samples in transaction"

// nestedSamples counts the rows of JMeter's CSV that stand for other rows. They are not left out, since JMeter's settings
// decide whether it writes those others.
type nestedSamples struct {
	// label and message are columns.
	label, message int
	// parent is the label of the row before, unless that was a transaction.
	parent                string
	transactions, parents int
}

// add looks at the table's present row.
func (n *nestedSamples) add(t *table) {
	label := t.Text(n.label)
	if name, isFirst := strings.CutSuffix(label, "-0"); isFirst && name == n.parent {
		n.parents++
	}
	n.parent = label
	if strings.HasPrefix(t.Text(n.message), transactionMessage) {
		n.transactions++
		n.parent = ""
	}
}

func (n *nestedSamples) describe() (sentences []string) {
	if n.transactions > 0 {
		sentences = append(sentences, fmt.Sprintf("Counted too: %s, which --trace-where 'responseMessage!=%s*' leaves out.",
			english.Plural(n.transactions, "transaction", ""), transactionMessage))
	}
	if n.parents > 0 {
		requests := english.Plural(n.parents, "request", "")
		sentences = append(sentences, "Counted twice, as a sample and as its first sub-sample: "+requests+".")
	}
	return sentences
}
