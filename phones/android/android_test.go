package android_test

import (
	"encoding/json"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/simdc/deviceflow/phones/android"
)

// The samples are composed after the layouts in Android's sources. None was recorded on a phone.

var missing = android.Missing()

func is(t *testing.T, what string, got, want android.Value) {
	t.Helper()
	if got.Known() != want.Known() || math.Abs(float64(got-want)) > 1e-9 {
		t.Errorf("%s is %v, want %v", what, got, want)
	}
}

// endings runs check on a sample as new shells print it, and as old ones do.
func endings(sample string, check func(string)) {
	check(sample)
	check(strings.ReplaceAll(sample, "\n", "\r\n"))
}

func TestEveryConventionGivesTheSameCurrent(t *testing.T) {
	for _, sample := range []string{"-412000\n", "412000\n", "-412\n", "412\n"} {
		endings(sample, func(text string) {
			raw := android.Number(text)
			convention := android.Calibrate([]android.Value{raw, missing, -raw / 500, 0, raw * 1.1, raw * 0.9})
			is(t, text, convention.Drawn(raw), 412000)
			is(t, "while charging, "+text, convention.Drawn(-raw), -412000)
		})
	}
	is(t, "-412000 CRLF", android.Number("-412000\r\n"), -412000)
	is(t, "the current of a gauge stuck at zero", android.Calibrate([]android.Value{0, 0, 0}).Drawn(0), missing)
}

func TestConventionsAsPeopleTypeThem(t *testing.T) {
	var c android.Convention
	if err := c.UnmarshalText([]byte("-µa")); err != nil || c != android.NegativeMicroamps {
		t.Errorf("got %q, %v", c, err)
	}
	if err := c.UnmarshalText([]byte("mA")); err == nil {
		t.Error("a unit without a sign was accepted")
	}
}

func TestRefusalsAreMissing(t *testing.T) {
	for _, text := range []string{
		"cat: /sys/class/power_supply/battery/current_now: Permission denied\n",
		"cat: /sys/class/power_supply/bms/current_now: No such file or directory\n",
		"Unknown get option: -f\n", "Can't find service: batteryproperties\n", "No process found for: 8421\n", "",
	} {
		status, _ := android.ParseThermal(text)
		for _, v := range []android.Value{
			android.Number(text), android.PSS(text), android.Uptime(text), android.Top(text, 8421, 8), status,
			android.ParseHealth(text).Current, android.ParseBattery(text).Percent, android.WiFi(text).Sent,
			android.ParseQtaguid(text).Of(1).Sent, android.ParseLiveStats(text).Of(1).Sent, android.ParseHistory(text).Of(1).Sent,
			android.Memory(text), android.Cores(text), android.Gigahertz(text),
		} {
			is(t, text, v, missing)
		}
		if _, ok := android.ParseStat(text); ok || android.PIDs(text) != nil || android.ParseBattery(text).Supply != android.UnknownSupply {
			t.Errorf("%q was read as a process or a supply", text)
		}
	}
}

func TestMissingIsNullInJSON(t *testing.T) {
	text, err := json.Marshal([]android.Value{missing, 0, 1.5})
	var back []android.Value
	if err != nil || string(text) != "[null,0,1.5]" || json.Unmarshal(text, &back) != nil || back[0].Known() || back[1] != 0 {
		t.Errorf("got %s and %v, %v", text, back, err)
	}
}

func TestVoltage(t *testing.T) {
	for raw, want := range map[android.Value]android.Value{
		3871000: 3871, 3871: 3871, 8_400_000: 8400, 0: missing, 4: missing, 12000: missing,
	} {
		is(t, "the voltage", android.Millivolts(raw), want)
	}
}

func TestHealthDump(t *testing.T) {
	endings(`ac: 0 usb: 0 wireless: 0 current_max: 0 voltage_max: 0
status: 3 health: 2 present: 1
level: 64 voltage: 3871 temp: 312
current now: -412000
`, func(text string) {
		b := android.ParseHealth(text)
		is(t, "the current", android.Calibrate([]android.Value{b.Current}).Drawn(b.Current), 412000)
		is(t, "the voltage", b.Millivolts, 3871)
		is(t, "the temperature", b.Celsius, 31.2)
		if b.Supply != android.OnBattery {
			t.Errorf("the supply is %s", b.Supply)
		}
	})
}

const batteryDump = `Current Battery Service state:
  AC powered: false
  USB powered: true
  Wireless powered: false
  Max charging current: 500000
  Max charging voltage: 5000000
  Charge counter: 2874000
  status: 2
  health: 2
  present: true
  level: 64
  scale: 100
  voltage: 3871
  temperature: 312
  technology: Li-ion
  current now: 236
`

func TestBatteryDump(t *testing.T) {
	for _, before := range []string{"", "Current OPLUS Battery Service state:\n  voltage: 5\n  level: 1\n"} {
		endings(before+batteryDump, func(text string) {
			b := android.ParseBattery(text)
			is(t, "the voltage", b.Millivolts, 3871)
			is(t, "the temperature", b.Celsius, 31.2)
			is(t, "the counter", b.Counter, 2874000)
			is(t, "the level", b.Percent, 64)
			is(t, "the current", android.NegativeMilliamps.Drawn(b.Current), -236000)
			if b.Supply != android.External {
				t.Errorf("the supply is %s", b.Supply)
			}
		})
	}
	unplugged := strings.NewReplacer("USB powered: true", "USB powered: false", "status: 2", "status: 3").Replace(batteryDump)
	for text, want := range map[string]android.Supply{
		unplugged:                            android.OnBattery,
		unplugged + "  Dock powered: true\n": android.External,
		strings.Replace(unplugged, "state:\n", "state:\n  (UPDATES STOPPED -- use 'reset' to restart)\n", 1): android.UnknownSupply,
	} {
		if got := android.ParseBattery(text).Supply; got != want {
			t.Errorf("the supply is %s, want %s, in\n%s", got, want, text)
		}
	}
	is(t, "a counter of zero", android.ParseBattery(strings.Replace(batteryDump, "2874000", "0", 1)).Counter, missing)
}

func TestFindingTheProcess(t *testing.T) {
	if got := android.PIDs("8421\r\n"); !slices.Equal(got, []int{8421}) {
		t.Errorf("pidof: %v", got)
	}
	names := map[int]string{
		8421: "com.example.trainer\x00\x00",
		8476: "com.example.trainer:sync\x00",
		9130: "sh\x00-c\x00pgrep -f com.example.trainer",
	}
	confirmed := slices.DeleteFunc(android.PIDs("8421\n8476\n9130\n"), func(pid int) bool {
		return android.ProcessName(names[pid]) != "com.example.trainer"
	})
	if !slices.Equal(confirmed, []int{8421}) {
		t.Errorf("of what pgrep found, %v are left", confirmed)
	}
	if uid, ok := android.UID("Name:\texample.trainer\nUid:\t10213\t10213\t10213\t10213\n"); !ok || uid != 10213 {
		t.Errorf("the user is %d", uid)
	}
}

func TestTop(t *testing.T) {
	endings(`Tasks: 1 total,   1 running,   0 sleeping,   0 stopped,   0 zombie
  Mem:     7521M total,     6210M used,     1311M free,       12M buffers
 Swap:     3071M total,      840M used,     2231M free,     2604M cached
800%cpu 190%user   0%nice  22%sys 588%idle   0%iow   0%irq   0%sirq   0%host
  PID USER         PR  NI VIRT  RES  SHR S[%CPU] %MEM     TIME+ ARGS
 8421 u0_a213      10 -10  14G 239M 118M R  185   3.1   0:21.20 com.example.trainer
`, func(text string) {
		is(t, "the share of a core", android.Top(text, 8421, 8), 185)
		is(t, "the share of the phone", android.Top(text, 8421, 8)/8, 23.125)
		is(t, "another process's share", android.Top(text, 842, 8), missing)
	})
	is(t, "a share with decimals", android.Top("  PID[%CPU]\n 8421  18.5\n", 8421, 8), 18.5)
	endings(`Invalid argument "-b".
  PID PR CPU% S  #THR     VSS     RSS PCY UID      Name
 8421  2  23% R    41 1804312K 244800K  fg u0_a213  com.example.trainer
`, func(text string) { is(t, "toolbox's share of the phone", android.Top(text, 8421, 8)/8, 23) })
}

func TestStat(t *testing.T) {
	for _, name := range []string{"example.trainer", "a) R 1 (b"} {
		before, _ := android.ParseStat("8421 (" + name +
			") S 712 712 0 0 -1 1077952832 52011 0 310 0 1520 230 0 0 10 -10 41 0 884210 15032385536 61200\n")
		after, _ := android.ParseStat("8421 (" + name +
			") R 712 712 0 0 -1 1077952832 52950 0 310 0 1860 260 0 0 10 -10 41 0 884210 15032385536 61350\r\n")
		is(t, "the share of a core", 100*(after.CPU-before.CPU)/(android.Uptime("9002.00 100.1\n")-android.Uptime("9000.00 99.5\n")), 185)
		is(t, "the start", after.Start, 8842.1)
	}
}

func TestPSS(t *testing.T) {
	const table = `** MEMINFO in pid 8421 [com.example.trainer] **
                   Pss  Private  Private  Swapped     Heap     Heap     Heap
                 Total    Dirty    Clean    Dirty     Size    Alloc     Free
                ------   ------   ------   ------   ------   ------   ------
  Native Heap    61240    61180        0        0    81920    70110    11810
        TOTAL   148320   120400    14200        0   106496    88210    18286
`
	for _, sample := range []string{
		table,
		"               TOTAL:   148320       TOTAL SWAP PSS:      412\n",
		"               TOTAL:   148320      TOTAL SWAP (KB):      412\n",
		"           TOTAL PSS:   148320            TOTAL RSS:   244800       TOTAL SWAP PSS:      412\n",
	} {
		endings(sample, func(text string) { is(t, text, android.PSS(text), 148320) })
	}
	is(t, "smaps_rollup", android.PSS("Rss:   30000 kB\nPss:   20480 kB\nPss_Anon: 100 kB\nSwapPss: 4 kB\n"), 20480)
}

func TestWiFi(t *testing.T) {
	endings(`Inter-|   Receive                                                |  Transmit
 face |bytes    packets errs drop fifo frame compressed multicast|bytes    packets errs drop fifo colls carrier compressed
    lo:   40210     310    0    0    0     0          0         0    40210     310    0    0    0     0       0          0
 wlan0:918273645  700120    0    0    0     0          0         0 20480000  150300    0    0    0     0       0          0
swlan0:       7       0    0    0    0     0          0         0        7       0    0    0    0     0       0          0
`, func(text string) {
		got := android.WiFi(text)
		is(t, "received", got.Received, 918273645)
		is(t, "sent", got.Sent, 20480000)
		is(t, "the sum", got.Received+got.Sent, 938753645)
		is(t, "what came after a reset", android.Traffic{Received: 5, Sent: 5}.Since(got).Sent, missing)
	})
}

func TestTrafficOfOneApp(t *testing.T) {
	for sample, parse := range map[string]func(string) android.AppTraffic{
		`idx iface acct_tag_hex uid_tag_int cnt_set rx_bytes rx_packets tx_bytes tx_packets
40 wlan0 0x0 10213 0 1000 4 894 5
41 wlan0 0x0 10213 1 20000 22 12000 19
42 wlan0 0x2a00000000 10213 1 5000 6 3000 5
43 lo 0x0 10213 1 77 1 77 1
`: android.ParseQtaguid,
		`  mAppUidStatsMap: OK
  mStatsMapA: OK
  mAppUidStatsMap:
    uid rxBytes rxPackets txBytes txPackets
    10213 21000 26 12894 24
  mOtherMap:
    10213 1 1 1 1
`: android.ParseLiveStats,
		`UID stats:
  ident=[{type=1, ratType=COMBINED}] uid=10213 set=FOREGROUND tag=0x0
    NetworkStatsHistory: bucketDuration=7200
      st=1735689600 rb=21000 rp=26 tb=12894 tp=24 op=0
UID tag stats:
  ident=[{type=1, ratType=COMBINED}] uid=10213 set=FOREGROUND tag=0x0
      st=1735689600 rb=5000 rp=6 tb=3000 tp=5 op=0
`: android.ParseHistory,
		`UID stats:
  ident=[[type=WIFI]] uid=10213 set=DEFAULT tag=0x0
      bucketStart=1 activeTime=2 rxBytes=1000 rxPackets=4 txBytes=894 txPackets=5 operations=0
      bucketStart=2 activeTime=2 rxBytes=20000 rxPackets=22 txBytes=12000 txPackets=19 operations=0
`: android.ParseHistory,
	} {
		endings(sample, func(text string) {
			apps := parse(text)
			is(t, "received in "+text, apps.Of(10213).Received, 21000)
			is(t, "sent in "+text, apps.Of(10213).Sent, 12894)
			is(t, "what a silent app sent", apps.Of(10214).Sent, 0)
		})
	}
}

func TestThermal(t *testing.T) {
	const sample = `IsStatusOverride: false
Thermal Status: 2
Cached temperatures:
	Temperature{mValue=35.0, mType=3, mName=skin, mStatus=0}
HAL Ready: true
Current temperatures from HAL:
	Temperature{mValue=43.5, mType=3, mName=skin, mStatus=2}
`
	endings(sample, func(text string) {
		status, skin := android.ParseThermal(text)
		is(t, "the status", status, 2)
		is(t, "the skin", skin, 43.5)
	})
	status, _ := android.ParseThermal(strings.Replace(sample, "Ready: true", "Ready: false", 1))
	is(t, "the status without sensors", status, missing)
}

func TestHardware(t *testing.T) {
	for _, sample := range []string{
		"[ro.product.cpu.abi]: [x]\n[ro.product.cpu.abilist]: [arm64-v8a,armeabi-v7a,armeabi]\n",
		"[ro.product.cpu.abi]: [arm64-v8a]\n[ro.product.cpu.abilist]: []\n",
	} {
		endings(sample, func(text string) {
			if abis := android.ParseProperties(text).ABIs(); android.Arch(abis[0]) != "arm64" {
				t.Errorf("the ABIs are %q", abis)
			}
		})
	}
	is(t, "the memory", android.Memory("MemTotal:        8388608 kB\nMemFree: 5 kB\n"), 8)
	is(t, "the cores", android.Cores("0-11\r\n"), 12)
	is(t, "one core", android.Cores("0\n"), 1)
	is(t, "the frequency", android.Gigahertz("1800000\ncat: x: Permission denied\n2850000\n2400000\n"), 2.85)
}

func TestATableWithOnlyItsHeadingTellsNothing(t *testing.T) {
	apps := android.ParseQtaguid("idx iface acct_tag_hex uid_tag_int cnt_set rx_bytes rx_packets tx_bytes tx_packets\n")
	is(t, "what an app sent", apps.Of(10213).Sent, missing)
}
