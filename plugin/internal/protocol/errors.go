package protocol

import (
	"errors"
	"fmt"
	"syscall"

	"github.com/verbena/verbena/plugin/internal/crossing"
)

// EncodeError returns the message for err, or nil.
func (m Minor) EncodeError(err error) *Error {
	if err == nil {
		return nil
	}
	errno, _ := errors.AsType[syscall.Errno](err)
	text := m.Text(err.Error())
	if len(text) > maxErrorText {
		text = m.Text(fmt.Sprintf("%s [and %d bytes more, which do not fit a plugin's reply]", text[:maxErrorText], len(text)-maxErrorText))
	}
	return &Error{Text: text, Kinds: crossing.KindsOf(err), Errno: uint32(errno)}
}

// Decode returns an error with the same text that wraps the same registered
// errors and errno, or nil.
func (e *Error) Decode() error {
	if e == nil {
		return nil
	}
	wrapped := crossing.ErrorsOf(e.GetKinds())
	if e.GetErrno() != 0 {
		wrapped = append(wrapped, syscall.Errno(e.GetErrno()))
	}
	return &remoteError{string(e.GetText()), wrapped}
}

type remoteError struct {
	text    string
	wrapped []error
}

func (e *remoteError) Error() string   { return e.text }
func (e *remoteError) Unwrap() []error { return e.wrapped }
