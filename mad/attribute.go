package mad

import (
	"encoding"
	"fmt"
)

// Attribute is the typed payload of a datagram. A pointer to any attribute
// type of this package is one, and so can be a type of your own.
type Attribute interface {
	AttrID() AttrID
	encoding.BinaryMarshaler
	// UnmarshalBinary ignores what follows the attribute.
	encoding.BinaryUnmarshaler
}

// NewRequest returns a request that carries an attribute.
func NewRequest(to Target, method Method, modifier uint32, attr Attribute) (*MAD, error) {
	data, err := attr.MarshalBinary()
	if err != nil {
		return nil, err
	}
	return &MAD{Peer: to, Method: method, Attr: attr.AttrID(), Modifier: modifier, Data: data}, nil
}

// Decode reads the attribute that m carries. If m has an Err or a Status, it
// returns that instead.
func (m *MAD) Decode(attr Attribute) error {
	if err := m.check(attr.AttrID()); err != nil {
		return err
	}
	return attr.UnmarshalBinary(m.Data)
}

func (m *MAD) check(want AttrID) error {
	switch {
	case m.Err != nil:
		return m.Err
	case m.Status != 0:
		return fmt.Errorf("mad: %v attribute %v from %v: %w", m.Class, m.Attr, m.Peer, m.Status)
	case m.Attr != want:
		return fmt.Errorf("mad: %w: the datagram has attribute %v, not %v", ErrMalformed, m.Attr, want)
	}
	return nil
}

// Records reads the table in an answer of subnet administration.
func Records[T any, P interface {
	*T
	Attribute
}](m *MAD) ([]T, error) {
	if err := m.check(P(new(T)).AttrID()); err != nil {
		return nil, err
	}
	if m.RecordSize <= 0 {
		// The record size of an empty table may be zero.
		if len(m.Data) == 0 {
			return nil, nil
		}
		return nil, fmt.Errorf("mad: %w: a table of %d bytes has no record size", ErrMalformed, len(m.Data))
	}
	var records []T
	for rest := m.Data; len(rest) > 0; {
		n := min(m.RecordSize, len(rest))
		var record T
		if err := P(&record).UnmarshalBinary(rest[:n]); err != nil {
			return nil, fmt.Errorf("the table is cut short in record %d: %w", len(records)+1, err)
		}
		records, rest = append(records, record), rest[n:]
	}
	return records, nil
}

// codec walks the fields of an attribute, reading or writing them, so that each
// layout is stated once. Offsets and widths are in bits, as the specification's
// tables give them.
type codec struct {
	b     []byte
	write bool
	err   error
}

func marshal(name string, size int, layout func(*codec)) ([]byte, error) {
	c := codec{b: make([]byte, size), write: true}
	if layout(&c); c.err != nil {
		return nil, fmt.Errorf("mad: %w: %s: %w", ErrInvalid, name, c.err)
	}
	return c.b, nil
}

func unmarshal(name string, size int, layout func(*codec), b []byte) error {
	if len(b) < size {
		return fmt.Errorf("mad: %w: %s has %d bytes, not %d", ErrMalformed, name, len(b), size)
	}
	layout(&codec{b: b})
	return nil
}

// field moves a number. One of more than 56 bits starts on a byte.
func field[T ~uint8 | ~uint16 | ~uint32 | ~uint64](c *codec, offset, width int, value *T) {
	span := c.b[offset/8 : (offset+width+7)/8]
	shift, mask := -(offset+width)&7, ^uint64(0)>>(64-width)
	if !c.write {
		var word uint64
		for _, b := range span {
			word = word<<8 | uint64(b)
		}
		*value = T(word >> shift & mask)
		return
	}
	if uint64(*value) > mask {
		c.err = fmt.Errorf("%d does not fit the %d bits at byte %d", uint64(*value), width, offset/8)
	}
	for i, word := len(span)-1, uint64(*value)<<shift; i >= 0; i, word = i-1, word>>8 {
		span[i] |= byte(word)
	}
}

func (c *codec) flag(offset int, value *bool) {
	bit := byte(0x80) >> (offset % 8)
	if !c.write {
		*value = c.b[offset/8]&bit != 0
	} else if *value {
		c.b[offset/8] |= bit
	}
}

func (c *codec) gid(offset int, value *GID) {
	if c.write {
		copy(c.b[offset/8:], value[:])
	} else {
		*value = GID(c.b[offset/8:])
	}
}

// nested walks an attribute that lies within another.
func (c *codec) nested(offset int, layout func(*codec)) {
	outer := c.b
	c.b = outer[offset/8:]
	layout(c)
	c.b = outer
}
