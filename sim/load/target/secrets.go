package target

import (
	"bytes"
	"net/url"
	"regexp"
	"strings"
)

const (
	// Shorter texts are not hidden, since they are as likely to be ordinary words of an answer.
	shortestSecret, shortestPassword = 8, 4
	hidden                           = "[hidden]"
)

// secretName fits the name of a header or of a query's field that may hold a credential.
var secretName = regexp.MustCompile(`(?i)auth|cookie|token|key|secret|sig|pass|session|credential|jwt`)

// HideSecrets returns the reason for a failure without the request's credentials, which a service may quote in its refusal.
// Reasons end up in results and reports, which people pass around. Any cell or kept value may be a credential, too.
func (a *Attempt) HideSecrets(reason string) string {
	if reason == "" {
		return ""
	}
	if len(a.lines) > 0 {
		reason = a.hideHead(reason)
	}
	reason = hideFieldsOf(a.body, reason)
	reason = hide(reason, a.password, shortestPassword)
	for value := range a.Values.Private() {
		reason = hide(reason, value, shortestSecret)
	}
	return reason
}

func (a *Attempt) hideHead(reason string) string {
	hideIn := func(name []byte, value string) {
		if without := hide(reason, value, shortestSecret); without != reason && secretName.Match(name) {
			reason = without
		}
	}
	for name, value := range a.lines.Fields() {
		for word := range bytes.FieldsFuncSeq(value, func(r rune) bool { return strings.ContainsRune(` ;,="`, r) }) {
			hideIn(name, string(word))
		}
	}
	_, target := a.lines.Request()
	_, query, _ := bytes.Cut(target, []byte("?"))
	for field := range bytes.SplitSeq(query, []byte("&")) {
		name, value, _ := bytes.Cut(field, []byte("="))
		unescaped, _ := url.QueryUnescape(string(value))
		hideIn(name, string(value))
		hideIn(name, unescaped)
	}
	return reason
}

// fieldStart fits the end of a text after which a field's value begins, in JSON, a form or XML. It captures the field's name.
var fieldStart = regexp.MustCompile(`([\w-]+)(?:"\s*:\s*"|="?|>)$`)

// hideFieldsOf hides each word of a reason that is the value of a body's field with a credential's name.
// It searches from the reason, which is short, since a service may refuse thousands of large bodies a second.
func hideFieldsOf(body []byte, reason string) string {
	const longestBody, longestName = 64 << 10, 64
	body = body[:min(len(body), longestBody)]
	for word := range strings.FieldsFuncSeq(reason, func(r rune) bool { return strings.ContainsRune(" \t\r\n\"'\\&=:,<>(){}[]", r) }) {
		word = strings.TrimRight(word, ".;")
		before, _, found := bytes.Cut(body, []byte(word))
		if !found || len(word) < shortestPassword {
			continue
		}
		if field := fieldStart.FindSubmatch(before[max(len(before)-longestName, 0):]); field != nil && secretName.Match(field[1]) {
			reason = strings.ReplaceAll(reason, word, hidden)
		}
	}
	return reason
}

// hide replaces a secret in a reason, and also its beginning if the reason was cut off there.
func hide(reason, secret string, shortest int) string {
	if len(secret) < shortest {
		return reason
	}
	reason = strings.ReplaceAll(reason, secret, hidden)
	if i := strings.LastIndex(reason, secret[:shortest]); i >= 0 && strings.HasPrefix(secret, reason[i:]) {
		return reason[:i] + hidden
	}
	return reason
}
