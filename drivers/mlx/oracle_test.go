//go:build ctools && linux && (amd64 || arm64)

package mlx_test

import (
	"bufio"
	"bytes"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/verbena/verbena/drivers/mlx/internal/model"
	"github.com/verbena/verbena/internal/rig/fakekernel"
	"github.com/verbena/verbena/internal/rig/rdmacore"
	"github.com/verbena/verbena/verbs/driver"
	xrc "github.com/verbena/verbena/xrc/driver"
)

// The same seeded commands go to libmlx5 and to this driver, each on a device of
// its own, and both devices write the same made-up CQEs. After every command, the
// answers, every byte of every ring and record, and the doorbells must be equal.
func TestEqualsLibmlx5(t *testing.T) {
	if fakekernel.Inside() {
		play(t)
		return
	}
	program := compile(t, "oracle")
	seen, runs := map[string]int{}, 0
	configs := []model.Config{{}, {InfiniBand: true}, {NoBlueFlame: true}, {InfiniBand: true, NoBlueFlame: true}, {}, {InfiniBand: true}}
	for seed, config := range configs {
		t.Run(fmt.Sprint("seed", seed), func(t *testing.T) {
			d := newDuel(t, program, config, uint64(seed), seen)
			for range 1500 {
				d.step()
			}
			runs++
		})
	}
	t.Run("counters wrap", func(t *testing.T) { newDuel(t, program, model.Config{}, 99, map[string]int{}).wrapCounters() })

	if runs == len(configs) {
		t.Log(seen)
		for _, kind := range oracleTypes {
			for _, op := range opcodesOf(kind) {
				require.Greater(t, seen[fmt.Sprint("posted ", kind, " ", op)], 20, "%v %v", kind, op)
			}
		}
		for _, what := range []string{"full send", "full recv", "notifications", "BlueFlame", "long BlueFlame", "completions"} {
			require.Greater(t, seen[what], 20, what)
		}
	}
}

var oracleTypes = [oracleQPs]driver.QPType{driver.RC, driver.UC, driver.UD, xrc.TypeSend}

func opcodesOf(kind driver.QPType) (ops []driver.Opcode) {
	for op := range driver.Opcode(64) {
		if transportOf(kind).Opcodes().Has(op) && op != driver.OpAtomicWrite { // libmlx5 lacks it
			ops = append(ops, op)
		}
	}
	return ops
}

// side is one of the two programs.
type side struct {
	device  *model.Device
	process *fakekernel.Process
	in      *os.File
	out     *bufio.Reader
}

func startSide(t *testing.T, config model.Config, command func(*model.Device) *exec.Cmd) *side {
	config.Mode = model.Script
	s := &side{device: newDevice(t, config)}
	cmd := command(s.device)
	stdin, in, err := os.Pipe()
	require.NoError(t, err)
	defer stdin.Close()
	out, stdout, err := os.Pipe()
	require.NoError(t, err)
	defer stdout.Close()
	cmd.Stdin, cmd.Stdout = stdin, stdout
	s.process, s.in, s.out = s.device.Start(cmd), in, bufio.NewReader(out)
	t.Cleanup(func() { _, _ = in.Close(), out.Close() })
	return s
}

func (s *side) answer(t *testing.T) string {
	var other strings.Builder
	for {
		line, err := s.out.ReadString('\n')
		if err != nil {
			t.Fatalf("%v\n%s%v", err, &other, s.process.Wait())
		}
		if rest, ok := strings.CutPrefix(line, "ok"); ok {
			return rest
		}
		other.WriteString(line)
	}
}

type duel struct {
	*rand.Rand
	t            *testing.T
	infiniBand   bool
	theirs, ours *side
	seen         map[string]int

	sizes   [oracleQPs]driver.QPCap
	srqWQEs int
	srqSGEs [2]int
}

func newDuel(t *testing.T, program string, config model.Config, seed uint64, seen map[string]int) *duel {
	d := &duel{Rand: rand.New(rand.NewPCG(seed, 5)), t: t, infiniBand: config.InfiniBand, seen: seen}
	d.theirs = startSide(t, config, func(*model.Device) *exec.Cmd {
		cmd := exec.CommandContext(t.Context(), program)
		cmd.Env = append(cmd.Environ(), "MLX5_SCATTER_TO_CQE=0", rdmacore.Setting(t))
		return cmd
	})
	d.ours = startSide(t, config, func(device *model.Device) *exec.Cmd { return device.Self() })
	for i := range 2 {
		d.do("cq", i, 1+d.IntN(63))
	}
	depth := 1 + d.IntN(20) + int(seed%3/2)*100 // some have more than 64 WQEs
	for i := range d.srqSGEs {
		granted := d.do("srq", i, depth, 1+d.IntN(8))
		d.srqSGEs[i] = int(granted[1])
		if i == 1 {
			d.srqWQEs = int(granted[0]) + 1
		}
	}
	for i := range 4 {
		d.newAH(i)
	}
	for i := range oracleQPs {
		d.newQP(i)
	}
	return d
}

// do gives both programs a command, compares all, and returns the answer.
func (d *duel) do(name string, numbers ...any) (answer []uint64) {
	line := []byte(name)
	for _, n := range numbers {
		line = fmt.Appendf(line, " %d", n)
	}
	for _, s := range []*side{d.theirs, d.ours} {
		_, _ = s.in.Write(append(line, '\n')) // if it has died, the answer tells why
	}
	text := d.theirs.answer(d.t)
	require.Equal(d.t, text, d.ours.answer(d.t), "the answer to %.300s", line)

	theirs, ours := d.theirs.device.Snapshot(d.srqWQEs), d.ours.device.Snapshot(d.srqWQEs)
	require.Len(d.t, ours.Memory, len(theirs.Memory))
	for what, want := range theirs.Memory {
		if !bytes.Equal(want, ours.Memory[what]) {
			require.Equal(d.t, want, ours.Memory[what], "%s after %.300s", what, line)
		}
	}
	require.Equal(d.t, theirs.Stores, ours.Stores, "the doorbells of %.300s", line)
	require.False(d.t, ours.Scatters)
	require.False(d.t, d.t.Failed(), "a device found fault with %.300s", line)
	if n := len(ours.Stores); n > 8 {
		d.seen["long BlueFlame"]++
	} else if n > 1 {
		d.seen["BlueFlame"]++
	}
	for word := range strings.FieldsSeq(text) {
		answer = append(answer, must(strconv.ParseUint(word, 10, 64)))
	}
	return answer
}

func (d *duel) improvise() int {
	seed := d.Uint64()
	written := d.theirs.device.Improvise(seed)
	require.Equal(d.t, written, d.ours.device.Improvise(seed))
	return written
}

// upTo returns a number from 0 to most, and mostly a small one or most itself.
func (d *duel) upTo(most int) int {
	return [...]int{d.IntN(most + 1), d.IntN(min(most, 3) + 1), d.IntN(min(most, 3) + 1), most}[d.IntN(4)]
}

func (d *duel) step() {
	qp, cq := d.IntN(oracleQPs), d.IntN(2)
	switch n := d.IntN(100); {
	case n < 38:
		d.send(qp, 1+d.upTo(8)*d.IntN(2))
	case n < 54:
		d.recv(d.IntN(oracleQPs+2), 1+d.upTo(8))
	case n < 70:
		d.improvise()
	case n < 86:
		d.poll(cq, 1+d.upTo(15))
	case n < 91:
		d.do("arm", cq, d.IntN(2))
	case n < 95:
		d.seen["notifications"] += int(d.do("event", cq)[0])
	case n < 96:
		d.poll(cq, 64)
		d.do("resize", cq, max(d.improvise(), 1+d.upTo(62)), 1)
	case n < 97:
		d.newAH(d.IntN(4))
	case n < 98:
		d.do("reset", qp)
	default:
		d.newQP(qp)
	}
}

func (d *duel) poll(cq, most int) int {
	const fields = 13
	n := len(d.do("poll", cq, most)) / fields
	d.seen["completions"] += n
	return n
}

func (d *duel) newQP(i int) {
	size := driver.QPCap{SendDepth: 1 + d.upTo(11), SendSGE: 1 + d.upTo(15), Inline: d.upTo(500)}
	shared := 0
	if kind := oracleTypes[i]; kind != xrc.TypeSend && kind != driver.UC && d.IntN(2) == 0 {
		shared = 1
	} else if kind != xrc.TypeSend {
		size.RecvDepth, size.RecvSGE = 1+d.upTo(11), 1+d.upTo(15)
	}
	d.createQP(i, d.IntN(2), d.IntN(2), shared, size)
}

func (d *duel) createQP(i, sendCQ, recvCQ, shared int, size driver.QPCap) {
	got := d.do("qp", i, oracleTypes[i], sendCQ, recvCQ, shared, size.SendDepth, size.SendSGE, size.Inline, size.RecvDepth, size.RecvSGE)
	d.sizes[i] = driver.QPCap{SendDepth: int(got[0]), SendSGE: int(got[1]), Inline: int(got[2]), RecvDepth: int(got[3]), RecvSGE: int(got[4])}
}

// newAH makes up a path, on which nothing is ever sent. It has a flow label,
// because without one the UDP source port is random.
func (d *duel) newAH(i int) {
	prefix, id := uint64(0), 0xffff<<32|127<<24|uint64(1+d.IntN(1<<23))
	if d.infiniBand {
		prefix, id = d.Uint64(), d.Uint64()
		if d.IntN(2) == 0 {
			prefix, id = 0, 0
		}
	}
	rate := d.IntN(23)
	if rate == 1 {
		rate = 0
	}
	d.do("ah", i, d.IntN(1<<16), d.IntN(16), d.IntN(128), rate, 1+d.IntN(1<<20-1), d.IntN(256), d.IntN(256), prefix, id)
}

// list makes up at most that many SGEs. For an SRQ none is empty: libmlx5 would
// pass it on, and the device take it for 2 GiB.
func (d *duel) list(most int, empties bool) []any {
	n := d.upTo(most)
	words := []any{n}
	for range n {
		length := 1 + d.IntN(1<<26)
		if empties && d.IntN(8) == 0 {
			length = 0
		}
		words = append(words, d.Uint64(), length, d.Uint32()|1<<9)
	}
	return words
}

func (d *duel) request(qp int, op driver.Opcode) []any {
	flags := driver.SendFlags(d.IntN(8))
	if op.Traits().Has(driver.TraitPayload) && d.IntN(3) == 0 {
		flags |= driver.FlagInline
	}
	words := []any{d.Uint64(), op, flags, d.Uint32(), d.IntN(1 << 24), d.Uint64(), d.Uint32(), d.Uint64(), d.Uint64()}
	if oracleTypes[qp] == driver.UD {
		words = append(words, d.IntN(4))
	}
	switch {
	case op == driver.OpBindMW:
		window, offset := d.IntN(2), d.IntN(oracleRegion)
		length, access := max(d.upTo(oracleRegion-offset), window), driver.Access(d.IntN(8)<<1)
		if window == 1 && d.IntN(2) == 0 {
			access |= driver.ZeroBased
		}
		return append(words, window, offset, length, access, 0)
	case op == driver.OpLocalInv:
		return append(words, 0)
	case op.Traits().Has(driver.TraitAtomic):
		return append(words, 1, d.Uint64(), 8, d.Uint32())
	case flags&driver.FlagInline != 0:
		return append(words, d.upTo(d.sizes[qp].Inline))
	}
	return append(words, d.list(d.sizes[qp].SendSGE, true)...)
}

func (d *duel) send(qp, n int) (accepted int) {
	allowed, ops, words := opcodesOf(oracleTypes[qp]), make([]driver.Opcode, n), []any{qp, n}
	for i := range ops {
		ops[i] = allowed[d.IntN(len(allowed))]
		words = append(words, d.request(qp, ops[i])...)
	}
	answer := d.do("send", words...)
	for _, op := range ops[:answer[0]] {
		d.seen[fmt.Sprint("posted ", oracleTypes[qp], " ", op)]++
	}
	d.seen["full send"] += int(answer[1])
	return int(answer[0])
}

func (d *duel) recv(queue, n int) (accepted int) {
	sges := slices.Concat([]int{d.sizes[0].RecvSGE, d.sizes[1].RecvSGE, d.sizes[2].RecvSGE, 0}, d.srqSGEs[:])[queue]
	if sges == 0 {
		return 0
	}
	words := []any{queue, n}
	for range n {
		words = append(append(words, d.Uint64()), d.list(sges, queue < oracleQPs)...)
	}
	answer := d.do("recv", words...)
	d.seen["full recv"] += int(answer[1])
	return int(answer[0])
}

// wrapCounters takes a send queue past the 16 bits of its counter, and then goes
// on as usual.
func (d *duel) wrapCounters() {
	d.createQP(0, 0, 0, 0, driver.QPCap{SendDepth: 512, SendSGE: 1, RecvDepth: 1, RecvSGE: 1})
	for posted := 0; posted < 1<<16; { // each takes a basic block or more
		posted += d.send(0, 512)
		d.improvise()
		d.poll(0, 64)
	}
	for range 200 {
		d.step()
	}
}
