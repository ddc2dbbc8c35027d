package phonerig

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

// dumpsys prints a service's state in the layout of the phone's release.
func (p *Phone) dumpsys(args string) string {
	service, rest, _ := strings.Cut(args, " ")
	received, sent := p.traffic(AppRate)
	switch sdk := p.Profile.SDK; {
	case service == "battery":
		return p.battery()
	case service == "batteryproperties" && p.Profile.Gauge == service:
		usb := 0
		if p.Profile.Plugged {
			usb = 1
		}
		return fmt.Sprintf("ac: 0 usb: %d wireless: 0\nlevel: 64 voltage: %d temp: 312\ncurrent now: %d\n", usb, millivolts, p.gauge())
	case service == "meminfo":
		return p.meminfo(rest)
	case service == "thermalservice" && sdk >= 29:
		return "Thermal Status: 0\nHAL Ready: true\n" +
			"Current temperatures from HAL:\n\tTemperature{mValue=33.5, mType=3, mName=skin, mStatus=0}\n"
	case args == "netstats" && sdk >= 33:
		return fmt.Sprintf("  mAppUidStatsMap: OK\n  mAppUidStatsMap:\n"+
			"    uid rxBytes rxPackets txBytes txPackets\n    %d %d 1 %d 1\n", appUID, received, sent)
	case args == "netstats detail":
		return fmt.Sprintf("UID stats:\n  ident=[{type=1}] uid=%d set=FOREGROUND tag=0x0\n"+
			"      st=1 rb=%d rp=1 tb=%d tp=1 op=0\nUID tag stats:\n", appUID, received, sent)
	case service == "netstats":
		return "Active interfaces:\n"
	default:
		return "Can't find service: " + service + "\n"
	}
}

func (p *Phone) battery() string {
	status := 3
	if p.Profile.Plugged {
		status = 2
	}
	text := fmt.Sprintf(`Current Battery Service state:
  AC powered: false
  USB powered: %t
  Wireless powered: false
  Max charging voltage: 5000000
  Charge counter: 0
  status: %d
  level: 64
  scale: 100
  voltage: %d
  temperature: 312
`, p.Profile.Plugged, status, millivolts)
	if p.Profile.Gauge == "dumpsys" {
		text += fmt.Sprintf("  current now: %d\n", p.gauge())
	}
	return text
}

var realPSS = regexp.MustCompile(`(?m)^Pss:\s+(\d+)`)

func (p *Phone) meminfo(process string) string {
	pid, _ := strconv.Atoi(process)
	switch pss := realPSS.FindStringSubmatch(realProcFile(pid, "smaps_rollup")); {
	case pss == nil:
		return "No process found for: " + process + "\n"
	case p.Profile.SDK >= 30:
		return "           TOTAL PSS:   " + pss[1] + "            TOTAL RSS:   9999999       TOTAL SWAP PSS:      1\n"
	default:
		return "               TOTAL:   " + pss[1] + "       TOTAL SWAP PSS:      1\n"
	}
}
