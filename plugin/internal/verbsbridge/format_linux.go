package verbsbridge

import (
	"errors"
	"fmt"
	"slices"

	"github.com/verbena/verbena/iface"
	"github.com/verbena/verbena/verbs/driver"
)

// format is what the records of a device may hold. It follows the version of verbs
// that the host, the plugin and the driver have agreed on: a writer leaves out what
// came later, and a reader takes that for corruption.
type format struct {
	opcodes driver.OpcodeSet
	flags   driver.SendFlags
	// errUnknown is made beforehand, since a post may not allocate.
	errUnknown error
}

func formatOf(version iface.Version) format {
	known := driver.KnownTo(version)
	return format{
		opcodes: known.Opcodes, flags: known.SendFlags,
		errUnknown: fmt.Errorf("the opcode or a flag is not part of verbs %v, which the plugin's device has: %w", version, errors.ErrUnsupported),
	}
}

// hasSend reports whether a send with that opcode and those flags has a record.
func (f *format) hasSend(op driver.Opcode, flags driver.SendFlags) bool {
	return f.opcodes.Has(op) && flags&^f.flags == 0
}

// hasHead reports whether all that is set in a head means something in its kind.
func (f *format) hasHead(h *head) bool {
	switch h.kind {
	case recordSend:
		return f.hasSend(h.op, h.flags)
	case recordArm:
		return h.op == 0 && h.flags&^driver.FlagSolicited == 0
	}
	return h.op == 0 && h.flags == 0
}

// fits reports whether a record has the known bytes, and says nothing after them.
// A field that is appended means by 0 what its absence meant.
func fits(record []byte, known int) bool {
	return len(record) == known || len(record) > known && isZero(record[known:])
}

func isZero(b []byte) bool { return !slices.ContainsFunc(b, func(c byte) bool { return c != 0 }) }
