package units

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/araddon/dateparse"
)

// A DateOrder says how to read a date that is all numbers and does not begin with a full year.
type DateOrder string

// The orders of day, month and year.
const (
	DayFirst   DateOrder = "dmy"
	MonthFirst DateOrder = "mdy"
	YearFirst  DateOrder = "ymd"
)

// DateOrders lists every DateOrder.
var DateOrders = []DateOrder{DayFirst, MonthFirst, YearFirst}

// ErrDateOrder is part of the error about a date that needs a DateOrder.
var ErrDateOrder = errors.New("could have the day or the month first")

// ErrNoSuchDate is part of the error about a date that is not in the calendar.
var ErrNoSuchDate = errors.New("is not a timestamp: there is no such date")

const monthPattern = `(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}`

var (
	// datePattern fits three numbers, a month's name with one or two, or the eight digits of 20270314.
	datePattern = regexp.MustCompile(`(?i)^(?:\d{1,4}[-/.]\d\d?[-/.]\d{1,4}|(?:19|20)\d\d[01]\d[0-3]\d|` +
		`(?:\d{1,4}[-/ ]` + monthPattern + `|` + monthPattern + ` \d\d?)(?:[-/ ]\d{2,4})?)$`)
	// shortFirst fits the dates that have several readings.
	shortFirst = regexp.MustCompile(`^(\d\d?)([-/.])(\d\d?)[-/.](\d{4}|\d\d)$`)
	// shortYear fits a spreadsheet's 14-Mar-27.
	shortYear = regexp.MustCompile(`^(\d\d?-[a-z]{3}-)(\d\d)$`)
	fullYear  = regexp.MustCompile(`\d{4}`)
	// aroundDate fits a weekday before a date, and whatever joins the date to its time of day.
	aroundDate = regexp.MustCompile(`(?i)^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? +|(?: at|[ ,@:_T-])+$`)
)

// bareDate leaves only a date's day, month and year, with single spaces and no commas.
func bareDate(text string) string {
	return strings.Join(strings.Fields(strings.ReplaceAll(aroundDate.ReplaceAllString(text, ""), ",", " ")), " ")
}

// parseDate returns the midnight, in UTC, of a bare date. Its errors complete a sentence that begins with the text.
func parseDate(text string, order DateOrder) (time.Time, error) {
	if !datePattern.MatchString(text) {
		return time.Time{}, errNoTimestamp
	}
	text = shortYear.ReplaceAllString(strings.ToLower(text), "${1}20$2")
	if m := shortFirst.FindStringSubmatch(text); m != nil {
		var err error
		if text, err = putYearFirst(m[1], m[3], m[4], m[2], order); err != nil {
			return time.Time{}, err
		}
	}
	year := fullYear.FindString(text)
	if year == "" {
		return time.Time{}, errors.New("has no year of four digits")
	}
	// The library knows each form with only some separators, so they are made uniform.
	fields := strings.FieldsFunc(text, func(r rune) bool { return strings.ContainsRune("-/. ", r) })
	switch {
	case fields[0] == year:
		text = strings.Join(fields, "-")
	case len(fields) == 3 && !isDigit(text[0]):
		text = fmt.Sprintf("%s %s, %s", fields[0], fields[1], fields[2])
	default:
		text = strings.Join(fields, " ")
	}
	day, err := dateparse.ParseStrict(text)
	if err != nil || fmt.Sprint(day.Year()) != year {
		return time.Time{}, ErrNoSuchDate
	}
	return day, nil
}

// putYearFirst rewrites the three numbers of a date as in 2027-3-14.
func putYearFirst(a, b, c, separator string, order DateOrder) (string, error) {
	if order == "" && separator == "." && len(c) == 4 {
		order = DayFirst // Every country that writes points puts the day first.
	}
	var year, month, day string
	switch order {
	case DayFirst:
		day, month, year = a, b, c
	case MonthFirst:
		month, day, year = a, b, c
	case YearFirst:
		year, month, day = a, b, c
	default:
		return "", fmt.Errorf("%w; write the year first, as in 2027-03-14 09:30", ErrDateOrder)
	}
	if len(year) == 2 {
		year = "20" + year
	}
	if len(year) != 4 || len(day) > 2 {
		return "", ErrNoSuchDate
	}
	return year + "-" + month + "-" + day, nil
}
