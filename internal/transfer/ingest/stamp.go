package ingest

import (
	"strings"
	"time"
)

// stamp is a date and time as it was written, before its order and zone are known.
type stamp struct {
	numbers, widths [6]int // those outside the time of day
	count           int
	month           time.Month // if it was named
	weekday         int        // 1 more than the time.Weekday that was named
	dotted          bool
	hasTime         bool
	hour            int
	pastHour        time.Duration
	hasOffset       bool
	offsetS         int
	zoneName        string
}

// offsetsOfZones has, in minutes, the names that date prints and that mean only one thing.
var offsetsOfZones = map[string]int{
	"z": 0, "utc": 0, "gmt": 0, "wet": 0, "west": 60, "cet": 60, "cest": 120, "eet": 120, "eest": 180, "msk": 180,
	"est": -300, "edt": -240, "cdt": -300, "mst": -420, "mdt": -360, "pst": -480, "pdt": -420, "hkt": 480, "jst": 540,
	"kst": 540, "aest": 600, "aedt": 660,
}

func digitsAt(s []byte, at int) (value, end int) {
	for end = at; end < len(s) && isDigit(s[end]) && end-at < 18; end++ {
		value = value*10 + int(s[end]-'0')
	}
	return value, end
}

func isStamp(s []byte) bool {
	var p stamp
	return p.scan(s) && p.hasTime
}

// scan reads the parts in any order. A word that belongs in no date fails it.
func (p *stamp) scan(s []byte) bool {
	if len(s) > 64 {
		return false
	}
	for at := 0; at < len(s); {
		var ok bool
		switch c := s[at]; {
		case isDigit(c):
			value, end := digitsAt(s, at)
			if end < len(s) && s[end] == ':' && !p.hasTime && end-at <= 2 {
				end, ok = p.scanTime(s, value, end+1)
			} else if ok = p.count < len(p.numbers); ok {
				p.numbers[p.count], p.widths[p.count] = value, end-at
				p.count++
			}
			at = end
		case isLetter(c):
			start := at
			for at < len(s) && isLetter(s[at]) {
				at++
			}
			ok = p.scanWord(s[start:at])
		case (c == '+' || c == '-') && p.hasTime && at+1 < len(s) && isDigit(s[at+1]) &&
			(c == '+' || p.count != 1 || p.widths[0] != 4 && !isDigit(s[at-1]) || p.widths[0] == 8):
			at, ok = p.scanOffset(s, at)
		default:
			p.dotted = p.dotted || c == '.'
			ok = c == '/' || c == '-' || c == ' ' || c == '.' || c == ',' || c == '_' || c == '[' || c == ']'
			at++
		}
		if !ok {
			return false
		}
	}
	p.expandCompact()
	return true
}

func (p *stamp) scanTime(s []byte, hour, at int) (end int, ok bool) {
	minute, end := digitsAt(s, at)
	ok = end-at == 2 && hour < 24 && minute < 60
	p.hasTime, p.hour, p.pastHour = true, hour, time.Duration(minute)*time.Minute
	if end == len(s) || s[end] != ':' {
		return end, ok && (end == len(s) || s[end] != '.')
	}
	at = end + 1
	second, end := digitsAt(s, at)
	ok = ok && end-at == 2 && second <= 60
	p.pastHour += time.Duration(second) * time.Second
	if end+1 < len(s) && (s[end] == '.' || s[end] == ',') && isDigit(s[end+1]) {
		place := time.Second
		for end++; end < len(s) && isDigit(s[end]); end++ {
			place /= 10
			p.pastHour += time.Duration(s[end]-'0') * place
		}
	}
	return end, ok
}

func (p *stamp) scanOffset(s []byte, sign int) (end int, ok bool) {
	hours, end := digitsAt(s, sign+1)
	minutes := 0
	if end-sign > 3 {
		hours, minutes = hours/100, hours%100
	} else if end < len(s) && s[end] == ':' {
		minutes, end = digitsAt(s, end+1)
	}
	p.hasOffset, p.offsetS = true, hours*3600+minutes*60
	if s[sign] == '-' {
		p.offsetS = -p.offsetS
	}
	return end, hours <= 14 && minutes < 60
}

func (p *stamp) scanWord(written []byte) bool {
	if len(written) == 1 {
		p.hasOffset = p.hasOffset || written[0]|0x20 == 'z'
		return written[0]|0x20 == 't' || written[0]|0x20 == 'z'
	}
	word := strings.ToLower(string(written))
	if minutes, known := offsetsOfZones[word]; known {
		if !p.hasOffset {
			p.hasOffset, p.offsetS = true, minutes*60
		}
		return true
	}
	switch word {
	case "am", "pm":
		p.hour %= 12
		if word == "pm" {
			p.hour += 12
		}
		return p.hasTime
	case "st", "nd", "rd", "th", "at", "of":
		return true
	}
	for i := range 12 {
		if month := time.Month(i + 1); len(word) >= 3 && hasPrefixFold([]byte(month.String()), word) {
			p.month = month
			return true
		} else if i < 7 && len(word) >= 3 && hasPrefixFold([]byte(time.Weekday(i).String()), word) {
			p.weekday = i + 1
			return true
		}
	}
	p.zoneName = string(written)
	return p.hasTime && len(word) <= 5 && strings.HasSuffix(p.zoneName, "T") && p.zoneName == strings.ToUpper(word)
}

// expandCompact takes apart 20260301, 20260301_120000 and 2026-03-01_12-00-00.
func (p *stamp) expandCompact() {
	if p.count == 1 && p.widths[0] == 14 {
		p.numbers[0], p.numbers[1], p.widths[0], p.widths[1], p.count = p.numbers[0]/1e6, p.numbers[0]%1e6, 8, 6, 2
	}
	if date, clock := p.numbers[0],
		p.numbers[1]; p.widths[0] == 8 && (p.count == 1 || p.count == 2 && p.widths[1] == 6) {
		p.numbers = [6]int{date / 1e4, date / 100 % 100, date % 100, clock / 1e4, clock / 100 % 100, clock % 100}
		p.widths[0], p.count = 4, p.count*3
	}
	if n := p.numbers; p.count == 6 && !p.hasTime && n[3] < 24 && n[4] < 60 && n[5] <= 60 {
		p.hasTime, p.hour, p.pastHour, p.count = true, n[3], time.Duration(n[4]*60+n[5])*time.Second, 3
	}
}

// isOrdered is false for a date that could have either its day or its month first.
func (p *stamp) isOrdered() bool { return p.month != 0 || p.widths[0] == 4 }

// midnight begins the stamp's day, read as if in UTC.
func (p *stamp) midnight(dayFirst bool) (time.Time, bool) {
	n := p.numbers
	year, month, day := n[2], n[0], n[1]
	switch {
	case p.month != 0 && p.count == 2 && p.widths[0] == 4:
		year, month, day = n[0], int(p.month), n[1]
	case p.month != 0 && p.count == 2:
		year, month, day = n[1], int(p.month), n[0]
	case p.month != 0 || p.count != 3:
		return time.Time{}, false
	case p.widths[0] == 4:
		year, month, day = n[0], n[1], n[2]
	case dayFirst:
		month, day = day, month
	}
	if year < 100 {
		year += 2000
	}
	date := time.Date(year, time.Month(month), day, 0, 0, 0, 0, time.UTC)
	return date, year >= 1970 && year < 2200 && month >= 1 && month <= 12 && day >= 1 &&
		(day <= 28 || date.Day() == day && day <= 31)
}

func (p *stamp) timeOfDay() time.Duration { return time.Duration(p.hour)*time.Hour + p.pastHour }
