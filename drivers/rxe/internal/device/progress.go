package device

import (
	"math"
	"runtime"
	"time"

	"github.com/verbena/verbena/drivers/rxe/internal/roce"
	"github.com/verbena/verbena/internal/spin"
)

// The device has no goroutine that runs it. Whoever posts or polls drives it,
// and while callers poll often it is attended: its links wake nobody, and an
// alarm checks each millisecond that the callers are still there. Otherwise it
// is watched: a packet or a timer wakes a goroutine, which serves until idle.
type pace struct {
	attended bool
	serving  bool // a woken goroutine is at work
	polls    int  // since the last look
	parked   int  // goroutines that wait for a notification
	notified bool // a CQ has woken one
	rounds   uint

	networkArmed bool
	networkIdle  int // rounds since its last packet

	alarm     *time.Timer
	alarmAt   time.Duration
	alarmSoon bool // it is within attendInterval
}

const (
	attendInterval = time.Millisecond
	attendPolls    = 8 // in one interval
	// linger is how long a woken goroutine waits for more before it sleeps.
	linger = 40 * time.Microsecond
	// The clock is read once in this many rounds.
	timerRounds = 16
	// Beside shared memory, a socket that has been idle for quietRounds is read
	// only once in socketRounds: a system call costs more than a message.
	quietRounds, socketRounds = 2048, 256
)

// progress is one round: receive a batch, run the timers, send. It reports
// whether anything happened.
func (d *Device) progress(thorough bool) bool {
	e, p := d.engine, &d.pace
	if e.Busy() {
		e.SendDeferred()
		d.flush()
	}
	p.rounds++
	to := d.impair.receiver(d)
	worked := d.local.Poll(to)
	if thorough || !d.local.InUse() || p.networkIdle < quietRounds || p.rounds%socketRounds == 0 {
		if p.networkIdle++; d.network.Poll(to) {
			worked, p.networkIdle = true, 0
		}
	}
	if (thorough || p.rounds%timerRounds == 0) && d.deadline() != roce.Never {
		now := d.now()
		worked = d.impair.release(now, e) || worked
		e.Expire(now)
	}
	worked = e.Run() || worked
	d.flush()
	return worked
}

func (d *Device) flush() {
	d.network.Flush()
	d.local.Flush()
}

func (d *Device) deadline() time.Duration { return min(d.engine.Deadline(), d.impair.deadline()) }

// poll is a round that a caller drives.
func (d *Device) poll() bool {
	d.pace.polls++
	worked := d.progress(false)
	d.setAlarm()
	return worked
}

// setAlarm makes sure that work which is left gets done if no caller comes back.
func (d *Device) setAlarm() {
	p := &d.pace
	at := d.deadline()
	if !p.alarmSoon && (p.attended || d.engine.Busy()) {
		soon := d.now()
		if p.attended || !d.engine.Ready() {
			soon += attendInterval
		}
		at, p.alarmSoon = min(at, soon), true
	}
	if at < p.alarmAt {
		d.ringAt(at)
	}
}

func (d *Device) ringAt(at time.Duration) {
	p := &d.pace
	if p.alarmAt = at; p.alarm == nil {
		p.alarm = time.AfterFunc(at-d.now(), d.alarmRang)
	} else {
		p.alarm.Reset(at - d.now())
	}
}

func (d *Device) alarmRang() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.pace.alarmAt, d.pace.alarmSoon = roce.Never, false
	d.serve(math.MaxInt)
}

func (d *Device) networkReady() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.pace.networkArmed = false
	d.serve(math.MaxInt)
}

// serve is the work of a woken goroutine, for at most so many rounds. It lets go
// of the lock between them.
func (d *Device) serve(rounds int) {
	p := &d.pace
	if p.serving || d.err != nil {
		return // whoever serves now arms everything again
	}
	p.serving, p.notified = true, false
	lastWork := -roce.Never
	for round := 0; round < rounds && d.err == nil; round++ {
		worked := d.progress(round == 0)
		if p.attended = p.polls >= attendPolls && p.parked == 0; p.attended || p.notified && !d.engine.Ready() {
			break // a caller takes over
		}
		if worked {
			lastWork = d.now()
		} else if !d.engine.Busy() && (p.polls > 0 || d.now() > lastWork+linger || runtime.GOMAXPROCS(0) == 1) {
			break
		}
		d.mu.Unlock()
		if worked {
			d.serveNeighbours()
			runtime.Gosched()
		} else {
			spin.Yield()
		}
		d.mu.Lock()
	}
	p.serving, p.polls = false, 0
	if d.err == nil {
		if p.attended {
			p.networkArmed = false
			d.network.Disarm()
		} else {
			d.watch()
		}
		d.setAlarm()
	}
}

// watch makes every link wake a goroutine for its next packet.
func (d *Device) watch() {
	if p := &d.pace; !p.networkArmed {
		p.networkArmed = true
		d.network.Arm()
	}
	if !d.local.Watch() {
		d.ringAt(0)
	}
}

// handOver is for a caller who is about to stop polling.
func (d *Device) handOver() {
	p := &d.pace
	if p.polls = 0; d.err != nil {
		return
	}
	d.engine.SendDeferred()
	d.flush()
	if p.attended && !p.serving {
		p.attended = false
		d.watch()
	}
	if d.engine.Ready() {
		d.ringAt(0)
	}
}
