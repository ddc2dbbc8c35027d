package trace_test

import (
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/simdc/deviceflow/internal/rig/expect"
	"github.com/simdc/deviceflow/internal/sheet"
	"github.com/simdc/deviceflow/internal/strict"
	"github.com/simdc/deviceflow/internal/trace"
)

// An example is a file, its options as a flow file has them, and its result or a part of its error.
type example struct{ text, options, want string }

func read(text, options string) (*trace.Trace, error) {
	var o trace.Options
	if _, err := strict.Decode("", []byte("{"+options+"}"), &o); err != nil {
		return nil, err
	}
	return trace.File{Name: "a.csv", Data: []byte(text)}.Read(o)
}

// result returns the number of messages and of seconds, as in "180 in 120", or the error.
func result(t *trace.Trace, err error) string {
	if err != nil {
		return err.Error()
	}
	messages, length := float64(len(t.Events)), time.Duration(0)
	if len(t.Events) > 0 {
		length = t.Events[len(t.Events)-1] - t.Events[0]
	}
	for _, step := range t.Steps {
		messages += step.Rate * step.Length.Seconds()
		length += step.Length
	}
	return fmt.Sprintf("%.10g in %.12g", messages, length.Seconds())
}

func wantResults(t *testing.T, examples []example) {
	t.Helper()
	for _, e := range examples {
		if got := result(read(e.text, e.options)); got != e.want {
			t.Errorf("%q with {%s}:\n got %s\nwant %s", e.text, e.options, got, e.want)
		}
	}
}

const (
	gapped = "timestamp,value\n2027-05-03 09:00:00,100\n2027-05-03 09:05:00,200\n2027-05-03 09:10:00,300\n" +
		"2027-05-03 09:20:00,400\n2027-05-03 09:25:00,500\n"
	seriesAsRows = "Series;Time;Value\nall;2027-05-03T09:00:00.000Z;1.5\nall;2027-05-03T09:01:00.000Z;2.5\n" +
		"b;2027-05-03T09:00:00.000Z;1\nb;2027-05-03T09:01:00.000Z;2\n"
	thousands  = "seconds;count\n0;1.500\n60;2.250\n120;800\n180;12.000\n"
	headerless = "2027-05-03 09:00,60\n2027-05-03 09:01,120\n"
	byPath     = "time,path,count\n0,/a,1\n0,/b,2\n10,/a,3\n10,/b,4\n"
	twoSeries  = "Time,GET,POST\n2027-05-03 09:00:00,1 req/s,2 req/s\n2027-05-03 09:00:10,3 req/s,\n"

	k6 = "metric_name,timestamp,metric_value,method\nhttp_reqs,1809000000,1.000000,GET\nhttp_req_duration,1809000000,12.5,GET\n" +
		"vus,1809000001,2,\nhttp_reqs,1809000001,1.000000,POST\nhttp_reqs,1809000003,1.000000,POST\ndata_sent,1809000009,80,\n"
	locust = "Timestamp,User Count,Name,Requests/s,Total Request Count\n1809000000,5,Aggregated,10.0,0\n" +
		"1809000001,5,Aggregated,20.0,10\n1809000003,5,Aggregated,30.0,50\n1809000004,5,Aggregated,40.0,80\n"
	accessLog = `10.0.0.1 - - [03/May/2027:09:00:00 +0000] "GET /a?b=1 HTTP/1.1" 200 5 "-" "one, two"` + "\n" +
		`10.0.0.2 - ann [03/May/2027:11:00:07 +0200] "POST /api/b HTTP/1.1" 404 -` + "\n" +
		`10.0.0.1 - - [03/May/2027:09:00:02 +0000] "POST /api/c HTTP/2.0" 200 5 "-" "probe"` + "\n"
	// transaction has one request, which was redirected to a second.
	transaction = "timeStamp,elapsed,label,responseMessage\n1809000000000,9,home,OK\n1809000000000,4,home-0,Found\n" +
		"1809000000004,5,home-1,OK\n1809000000000,9,visit,\"Number of samples in transaction : 1, number of failing samples : 0\"\n"
	journalHeader = "format,flow,number,round,received,due,sent,done,attempts,fate,status,error\n"
)

// journalRow is a message that was received and due so many seconds after nine.
func journalRow(received, due int) string {
	return fmt.Sprintf(`1,"f",0,1,"2027-05-03T09:00:%02dZ","2027-05-03T09:00:%02[2]dZ","2027-05-03T09:00:%02[2]dZ",`+
		`"2027-05-03T09:00:%02[2]dZ",1,"delivered",200,""`+"\n", received, due)
}

func TestExportsNeedNoOptions(t *testing.T) {
	point := func(metric string, second int) string {
		return fmt.Sprintf(`{"metric":%q,"type":"Point","data":{"time":"2027-05-03T09:00:0%d.5+02:00","value":1}}`+"\n", metric, second)
	}
	wantResults(t, []example{
		{k6, "", "3 in 3"},
		{`{"type":"Metric","data":{"name":"http_reqs"},"metric":"http_reqs"}` + "\n" +
			point("http_reqs", 1) + point("vus", 9) + point("http_reqs", 4), "", "2 in 3"},

		{locust, "", "120 in 5"},
		// The rate lags behind the total, each path has rows of its own, and the last time comes twice.
		{"Timestamp,User Count,Type,Name,Requests/s,50%,Total Request Count\n1809000000,0,,Aggregated,0,N/A,0\n" +
			"1809000001,2,GET,/a,0,3,20\n1809000001,2,,Aggregated,0,3,20\n1809000002,2,,Aggregated,0,3,35\n" +
			"1809000002,0,,Aggregated,0,3,40\n", "", "40 in 2"},

		{"timeStamp,elapsed,label\n1809000000100,20,home\n1809000000600,31,home\n1809000002100,18,cart\n", "", "3 in 2"},
		{"timeStamp,elapsed,label,failureMessage\n2027/05/03 09:00:00.100,20,a,\"two\nlines\"\n" +
			"2027/05/03 09:00:01.350,3,a,\n", "", "2 in 1.25"},
		{"1809000000100,20,a,200,OK,Users 1-1,text,true,9,20\n1809000004100,20,a,200,OK,Users 1-1,text,true,9,20\n", "", "2 in 4"},
		{"2027/05/03 09:00:00,20,a,200,OK,Users 1-1,text,true,9\n2027/05/03 09:00:04,20,a,200,OK,Users 1-1,text,true,9\n", "", "2 in 4"},
		{`<?xml version="1.0" encoding="UTF-8"?><testResults><httpSample ts="1809000000100"><httpSample ts="1809000000101"/></httpSample>` +
			`<sample ts="1809000001100"/></testResults>`, "", "2 in 1"},

		{"\"Time\",\"api\"\n2027-05-03 09:00:00,10 req/s\n2027-05-03 09:00:15,1.20K req/s\n" +
			"2027-05-03 09:00:30,0.500 req/s\n", "", "18157.5 in 45"},
		{"sep=,\r\n\"Time\",\"Requests\"\r\n1809000000000,60 ops/m\r\n1809000010000,\r\n1809000020000,120 ops/m\r\n", "", "30 in 30"},
		{"Time,\"sum(rate(http_requests_total{job=\"\"a\"\"}[5m]))\"\n1809000000000,1.5\n1809000010000,2\n", "", "35 in 20"},
		{"Series;Time;Value\nreq/s;2027-05-03T09:00:00Z;1.5\nreq/s;2027-05-03T09:01:00Z;null\n" +
			"req/s;2027-05-03T09:02:00Z;1\n", "", "150 in 180"},

		{"Id,m1\nStatusCode,Complete\nMessages,\nFull label,AWS/ELB RequestCount\nLabel,RequestCount\n" +
			"2027/05/03 09:00:00,100\n2027/05/03 09:05:00,200\n2027/05/03 09:20:00,300\n", "", "600 in 1500"},
		{"Version,1.0\nStartDateUTC,2027-05-03T09:00:00Z\n\nDistributionID,TimeBucket,Requests,BytesDownloaded,4xxErrorRatePct\n" +
			"E1,2027-05-03T09:00:00Z,60,9000,0\nE1,2027-05-03T09:01:00Z,30,4000,1.5\n", "", "90 in 120"},
		{"{\n\"Datapoints\": [{\"Timestamp\": \"2027-05-03T09:01:00Z\", \"Sum\": 30.0, \"Unit\": \"Count\"},\n" +
			"{\"Timestamp\": \"2027-05-03T09:00:00Z\", \"Sum\": 60.0, \"Unit\": \"Count\"}]}", "", "90 in 120"},
		{`{"MetricDataResults": [{"Label": "Invocations", "Timestamps": ["2027-05-03T09:01:00+00:00", "2027-05-03T09:00:00+00:00"], ` +
			`"Values": [30.0, 60.0]}]}`, "", "90 in 120"},
		{"@timestamp,@message\n2027-05-03 09:00:00.250,a\n2027-05-03 09:00:03.000,b\n", "", "2 in 2.75"},

		{accessLog, "", "3 in 7"},
		// A proxy's journal gives its arrivals, and a load test's results give its plan.
		{journalHeader + journalRow(0, 30) + journalRow(4, 31), "", "2 in 4"},
		{journalHeader + journalRow(0, 30) + journalRow(0, 31), "", "2 in 1"},
	})
}

// console is an export of CloudWatch's console, with two periods of five minutes that are an hour apart.
func console(metric, label string) string {
	return "Id,m1\nStatusCode,Complete\nMessages,\nFull label,eu-west-1:AWS/Lambda FunctionName:f " + metric + " 300\nLabel," + label +
		"\n2027/05/03 09:00:00,30\n2027/05/03 10:00:00,60\n"
}

func TestCloudWatchIsReadByItsMetricsAndNotByTheirLabels(t *testing.T) {
	wantResults(t, []example{
		{console("Invocations Sum", `"Aufrufe [Summe: 1,090]"`), "", "90 in 3900"},
		{strings.ReplaceAll(strings.ReplaceAll(console("Invocations Sum", "[Sum: 1_090]"), ",", ";"), "_", ","), "", "90 in 3900"},
		{console("Invocations Sum", "Invocations [max: 60]"), "", "90 in 3900"},
		{console("Invocations Average", "Invocations"), "kind: count", "90 in 3900"},
		{`{"Label": "Requests", "Datapoints": [{"Timestamp": "2027-05-03T09:01:00Z", "Sum": 3, "Unit": "None"},` +
			`{"Timestamp": "2027-05-03T09:00:00Z", "Sum": 6, "Unit": "None"}]}`, "", "9 in 120"},
	})
}

func TestJMetersXMLMayBeJoinedAndHaveBinaryAnswers(t *testing.T) {
	const results = `<?xml version="1.0"?><testResults><sample ts="1809000000100" lb="a&amp;b"><responseData>&#x1f;&#x0;&#xffff;` +
		`</responseData></sample><sample ts="1809000001100" lb="a&amp;b"/></testResults>` + "\n"
	wantResults(t, []example{{results + results, `where: "label=a&b"`, "4 in 1"}})
}

func TestARatesUnitMayStandInItsNameOrInAColumn(t *testing.T) {
	wantResults(t, []example{
		{"time,requests per 5 minutes\n0,60\n300,120\n", "", "180 in 600"},
		{"time,requests/5min\n0,60\n300,120\n", "", "180 in 600"},
		{"time,rate,unit\n0,60,req/min\n60,2,req/s\n", "", "180 in 120"},
		{"time,rate,unit\n0,1,kitchen\n60,2,hall\n", "", "180 in 120"},
	})
}

func TestLinesMayEndInABareCarriageReturn(t *testing.T) {
	for text, want := range map[string]string{accessLog: "3 in 7", k6: "3 in 3", "{\"t\":1}\n{\"t\":3}\n": "2 in 2"} {
		wantResults(t, []example{{strings.ReplaceAll(text, "\n", "\r"), "", want}})
	}
}

func TestAPeriodWithoutARowIsSilentInCloudWatch(t *testing.T) {
	got := expect.Must(read("Label,Invocations\n2027/05/03 09:00:00,60\n2027/05/03 09:01:00,120\n2027/05/03 09:04:00,60\n", ""))
	if want := "[{1m0s 1} {1m0s 2} {2m0s 0} {1m0s 1}]"; fmt.Sprint(got.Steps) != want {
		t.Errorf("got %v, want %s", got.Steps, want)
	}
}

func TestTimesAreFoundInAnyForm(t *testing.T) {
	wantResults(t, []example{
		{"period,count\n2027-05-03 09:00:00,60\n2027-05-03 09:01:00,120\n", "", "180 in 120"},
		{"Date,Time,path\n2027-05-03,09:00:00,/a\n2027-05-03,09:00:10,/b\n" +
			"2027-05-04,09:00:05,/a\n2027-05-05,09:00:20,/c\n", "", "4 in 172820"},
		{"Uhrzeit;Tag\n9:00:00 PM;03.05.2027 00:00\n9:00:00 AM;04.05.2027 00:00\n", "", "2 in 43200"},
		{"Time,path\n\"09:00:00,250\",/a\n\"09:00:01,750\",/b\n\"09:00:02,250\",/c\n", "", "3 in 2"},
		{"created\n1809000000000000\n1809000000000250\n", "", "2 in 0.00025"},
		{"1809000000000000001\n1809000000000000004\n", "", "2 in 3e-09"},
		{"Arrivals on Monday\n\n2027-05-03T09:00:00Z\n2027-05-03T09:00:09Z\n", "", "2 in 9"},
		{"Date,2027-05-03\ntime,rate\n0,1\n10,2\n", "", "30 in 20"},
		{"timestamp,time\n1809000000,0.25\n1809000009,0.75\n", "", "2 in 9"},
		{"time (ms),device\n0,7\n250,3\n500,7\n", "", "3 in 0.5"},
		{"minute,requests\n0,60\n1,120\n", "", "180 in 120"},
		{"date,hits\n20270503,5\n20270504,7\n", "", "12 in 172800"},
		{"date,hour,requests\n2027-05-03,23,5\n2027-05-04,0,7\n", "", "12 in 7200"},
		{"20270503 090000\n20270503 090004\n", "", "2 in 4"},
		{"day,count\n2027-05-03,5\n2027-05-04,7\n", "", "12 in 172800"},
		{"time\n0.000\n1.500\n2.250\n", "", "3 in 2.25"},
		{`{"ts":1809000000.5,"request":{"uri":"/a"},"status":200}` + "\n" + `{"ts":1809000002,"status":200}`, "", "2 in 1.5"},
		// The file settles the order of day and month, or the order makes no difference.
		{"time\n12/05/2027 09:00\n13/05/2027 09:00\n", "", "2 in 86400"},
		{"time\n5/12/27 9:00 AM\n5/13/27 9:00 PM\n", "dates: mdy", "2 in 129600"},
		{"time\n03/05/2027 09:00\n03/05/2027 09:01\n", "", "2 in 60"},
	})
}

func TestOptionsSettleWhatTheFileLeavesOpen(t *testing.T) {
	wantResults(t, []example{
		{gapped, "kind: count", "1500 in 1800"},
		{gapped, "kind: Rate", "540000 in 1800"},
		{gapped, "kind: total", "400 in 1500"},
		{gapped, "kind: events", "5 in 1500"},
		{"time,n\n0,100\n10,150\n20,30\n", "kind: total", "80 in 20"},
		{headerless, "kind: count", "180 in 120"},
		{"5;0\n7,5;10\n", "time: 2, value: 1, kind: rate", "125 in 20"},
		{seriesAsRows, "kind: rate, where: series=all", "240 in 120"},
		{thousands, "decimal: comma", "16550 in 240"},
		{thousands, "decimal: point", "815.75 in 240"},
		{"time,count\n0,\"1,234,567.5\"\n1,1 000\n", "decimal: point", "1235567.5 in 2"},
		{twoSeries, "value: post", "20 in 10"},
		{twoSeries, "value: [GET, POST]", "60 in 20"},
		{byPath, "where: path=/b", "6 in 20"},
		{byPath, "where: path=*", "10 in 20"},
		{"offset\n0\n1500\n", "time: offset, unit: ms", "2 in 1.5"},
		{"time\n46510.375\n46510.3750115741\n", "unit: d", "2 in 1"},
		{"time\n03/05/2027 09:00\n04/05/2027 09:00\n", "dates: dmy", "2 in 86400"},
		{"a,b,c\n09:00,2027-05-03,10:00\n09:00,2027-05-04,11:00\n", "time: [c, b]", "2 in 90000"},
		{k6, "where: method=POST", "2 in 2"},
		{k6, "where: [metric_name=vus, metric_name=data_sent]", "2 in 8"},
		{transaction, "where: [responseMessage!=Number of samples in transaction*, label!=*-0]", "2 in 0.004"},
		{locust, "value: Requests/s", "120 in 5"},
		{accessLog, "where: path=/api/*", "2 in 5"},
		{accessLog, "where: status!=404", "2 in 2"},
	})
}

func TestADoubtNamesTheColumnAndTheOption(t *testing.T) {
	for _, e := range []example{
		{gapped, "", "the numbers in 'value' could be … --trace-kind"},
		{seriesAsRows, "", "'Value' … --trace-kind"},
		{seriesAsRows, "kind: rate", `'Series' has several series, such as "all", "b" … --trace-where 'Series'=VALUE`},
		{headerless, "", "the file has no header … column 2 … --trace-kind"},
		{"0,10\n1,20\n", "", "the file has no header … --trace-time 1"},
		{thousands, "", `count: "1.500" may have a thousands separator … --trace-decimal`},
		{"time,rate\n0,1.500\n1,800\n", "", `"1.500" … --trace-decimal`},
		{"time;rate\n0;1.500\n1;2.500\n", "", `"1.500" … --trace-decimal`},
		{"time,count\n0,\"1,500\"\n1,\"2,500\"\n", "", `"1,500" … --trace-decimal`},
		{twoSeries, "", "'GET' and 'POST' could each be the value … --trace-value"},
		{"time,rate,count\n0,1,60\n60,2,120\n", "", "'rate' and 'count' could each be the value"},
		{"Time,Requests\n0,1.25\n60,2.5\n", "", "'Requests' … --trace-kind"},
		{"Time,Requests\n0,6.125\n60,0.375\n", "", "'Requests' … --trace-kind"},
		{"time,rps (k)\n0,1\n60,2\n", "", "'rps (k)' … --trace-kind"},
		{"time,load\n0,'100\n60,'200\n", "", "'load' … --trace-kind"},
		{console("RequestCount Average", "RequestCount"), "", "'RequestCount' has the statistic Average … Sum … --trace-kind"},
		{console("Errors Sum", "Requests"), "", "'Requests' … --trace-kind"},
		{`{"Datapoints": [{"Timestamp": "2027-05-03T09:01:00Z", "Maximum": 1}]}`, "", "'Maximum' has the statistic Maximum"},
		{`{"Label": "RequestCount", "Datapoints": []}`, "", "has no data points"},
		{`{"MetricDataResults": [], "NextToken": "a"}`, "", "only one page"},
		{"Type,Name,Request Count,Failure Count\nGET,/,5,0\n", "", "Locust's summary … _stats_history.csv"},
		{"Label,# Samples,Average\nhome,5,20\n", "", "JMeter's summary"},
		{"time rate\n0 60\n60 120\n", "", "separated by spaces"},
		{"  60 2027-05-03T09:00\n 120 2027-05-03T09:01\n", "", "separated by spaces"},
		{accessLog[30:], "", "a.csv:1: this is not a line of an access log"},
		{"Time,User Count\n0,1\n60,2\n", "", "'User Count' … --trace-kind"},
		{"Time,http_requests_total\n0,1\n60,2\n", "", "'http_requests_total' … --trace-kind"},
		{"Time,node-1\n0,1\n7,2\n60,2\n", "", "'node-1' … --trace-kind"},
		{"Time,rate(http_requests_total[1m])*60\n0,1\n60,2\n", "", "--trace-kind"},
		{"time,bytes\n0,5\n60,7\n120,3\n240,9\n", "", "evenly spaced … 'bytes' … --trace-kind"},
		{"time,load\n" + strings.Repeat("0,\n", 500) + "7,3\n", "", "'load' … --trace-kind"},
		{"time,rate\n0,5 kB/s\n1,6 kB/s\n", "", `a.csv:2: rate: "5 kB/s" is not a number of messages`},
		{twoSeries, "value: GET, kind: count", `"1 req/s" is a rate`},
		{byPath, "", "lines 2 and 3 have the same time, and differ in 'path' … --trace-where"},
		{"start,end\n2027-05-03 09:00,2027-05-03 09:01\n", "", "'start' and 'end' could each be the time … --trace-time"},
		{"Month,Date,Time\nJun,14,15:16:01\nJun,15,15:16:02\n", "", "'Date' and 'Time' could each be the time"},
		{"date,count\n46510,5\n46511,7\n", "", "'date' has numbers … --trace-unit d"},
		{"time\n46389.41\n46389.42\n", "", "spreadsheet's date number … --trace-unit"},
		{"time,count\n2027050309,5\n2027050310,7\n", "", "a date and an hour … --trace-unit"},
		{"time\n1.809E+12\n1.81E+12\n", "", "a spreadsheet has rounded"},
		{"time\n03/05/2027 09:00\n04/05/2027 09:00\n", "", "a.csv:2: time: … the day or the month first … --trace-dates"},
		{"time\n2027-03-28 01:59 CET\n2027-03-28 03:00 CEST\n", "", "a.csv:3: … --time-zone"},
		{"time\n5\n2027-01-01 10:00\n", "", `a.csv:3: time: "2027-01-01 10:00" is a timestamp, and an earlier time is a number`},
		{strings.ReplaceAll(k6, "http_reqs", "ws_sessions"), "", `'metric_name' has values such as "ws_sessions" … --trace-where`},
		{"Time,api\n0,null\n60,\n", "", "no values in 'api'"},
		{"{\"t\":1}\n{\"t\":2,}\n", "", "a.csv:2: the line is not a JSON object"},
		{gapped, "value: valeu", "value: a.csv has no column 'valeu'; it has 'timestamp' and 'value'"},
		{gapped, "kind: count, unit: ms", "unit: is for times that are bare numbers"},
		{gapped, "where: value>=5", "where: … is not a condition"},
		{gapped, "kind: sum", "kind: expected rate or count"},
		{`{"log": {"entries": []}}`, "", "no column has times"},
	} {
		rest := result(read(e.text, e.options))
		for part := range strings.SplitSeq(e.want, " … ") {
			var found bool
			_, rest, found = strings.Cut(rest, part)
			if !found {
				t.Errorf("%.200q with {%s}:\n got %s\nwant %s", e.text, e.options, result(read(e.text, e.options)), e.want)
				break
			}
		}
	}
}

func TestTheReadingSaysWhatWasUsedAndWhatWasNot(t *testing.T) {
	for _, e := range []example{
		{k6, "", "Read a.csv as k6's results: the 3 of 6 rows where 'metric_name' is http_reqs, each one message; " +
			"the time is 'timestamp', in Unix seconds."},
		{"time,rate,errors\n0,1,0\n1,,0\n2,3,0\n3", "", "Read a.csv: 3 rows, each a rate per second in 'rate'; " +
			"the time is 'time', in seconds. Not used: 'errors'. Taken as 0: 1 empty value. Left out: 1 line cut short."},
		{"time,rate\n09:00,1\n09:01,1\n09:02,1\n10:00,0\n", "", "Read a.csv: 4 rows, each a rate per second in 'rate'; " +
			"the time is 'time', as times of day. The row before lasts through 1 gap of up to 58m0s; a row of 0 would end it."},
		{transaction, "", "Read a.csv as JMeter's results: 4 rows, each one message; the time is 'timeStamp', in Unix milliseconds. " +
			"Counted too: 1 transaction, which --trace-where 'responseMessage!=Number of samples in transaction*' leaves out. " +
			"Counted twice, as a sample and as its first sub-sample: 1 request."},
	} {
		if got := expect.Must(read(e.text, e.options)).Reading; got != e.want {
			t.Errorf("got  %s\nwant %s", got, e.want)
		}
	}
}

func TestJoinedAndTornFilesKeepTheirWholeRows(t *testing.T) {
	wantResults(t, []example{
		{k6 + k6, "", "6 in 3"},
		{k6 + "http_reqs,18090", "", "3 in 3"},
		{accessLog + accessLog[:40], "", "3 in 7"},
		{journalHeader + journalRow(0, 0) + journalRow(1, 1)[:20] + "\n" + journalRow(2, 2), "", "2 in 2"},
		{accessLog[:40] + "x\n", "", `a.csv: no header row has the column "time"; line 1 has "10.0.0.1 - - [03/May/2027:09:00:00 +0000x"`},
	})
	var zipped bytes.Buffer
	w := gzip.NewWriter(&zipped)
	expect.Must(w.Write([]byte(accessLog)))
	expect.Must(0, w.Close())
	if got := result(trace.File{Name: "access.log.gz", Data: zipped.Bytes()}.Read(trace.Options{})); got != "3 in 7" {
		t.Errorf("gzipped, a log gives %s", got)
	}
}

func TestAZoneMendsTheNightInWhichClocksChange(t *testing.T) {
	berlin := expect.Must(time.LoadLocation("Europe/Berlin"))
	for _, text := range []string{"time\n2027-03-28 01:59\n2027-03-28 03:00\n", "time\n2027-03-28 01:59 CET\n2027-03-28 03:00 CEST\n"} {
		if got := result(trace.File{Data: []byte(text), Zone: berlin}.Read(trace.Options{})); got != "2 in 60" {
			t.Errorf("%q gives %s", text, got)
		}
	}
}

// Any text gives a fault in the file, or a trace that is in order and has no negative part.
func FuzzRead(f *testing.F) {
	for _, text := range []string{gapped, seriesAsRows, thousands, byPath, twoSeries, k6, locust, accessLog,
		journalHeader + journalRow(0, 1), "time\nMon May 3 09:00:00 CET 2027\n3-May-27 9:00 PM\n", `{"t":1}` + "\n" + `{"t":2}`} {
		f.Add(text, uint8(0))
	}
	f.Fuzz(func(t *testing.T, text string, kind uint8) {
		got, err := read(text, []string{"", "kind: rate", "kind: count", "kind: total", "kind: events"}[kind%5])
		if err != nil {
			_, inFile := errors.AsType[*sheet.Error](err)
			if _, inOption := errors.AsType[*strict.Error](err); !inFile && !inOption {
				t.Fatalf("the error has no place: %v", err)
			}
			return
		}
		for i := 1; i < len(got.Events); i++ {
			if got.Events[i] < got.Events[i-1] {
				t.Fatalf("the events are out of order: %v", got.Events)
			}
		}
		for _, step := range got.Steps {
			if step.Length <= 0 || !(step.Rate >= 0) {
				t.Fatalf("it has the step %v", step)
			}
		}
	})
}
