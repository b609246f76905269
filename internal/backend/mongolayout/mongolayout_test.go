package mongolayout

import "testing"

func TestNamingAColumnDoesNotAllocate(t *testing.T) {
	for stored, want := range map[string]string{
		"_id":         "objectId",
		"_created_at": "createdAt",
		"_updated_at": "updatedAt",
		"aNameTooLongForTheCompilerToCopyToTheStack": "",
	} {
		column := []byte(stored)
		var got string
		if allocations := testing.AllocsPerRun(10, func() { got = DefaultField(column) }); allocations > 0 {
			t.Errorf("%s: made %v allocations", stored, allocations)
		}
		if got != want {
			t.Errorf("%s: got %q, want %q", stored, got, want)
		}
	}
}
