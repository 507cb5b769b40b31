// A Python object's memory, lent to the engine for one call. Make and destroy a Loan with the GIL
// held. Its bytes may be read from any thread, for as long as it lives.
#pragma once

#include <nanobind/nanobind.h>

#include "tenfold/core/tensor/byte_source.h"

namespace tenfold::python {

class Loan {
 public:
  // Throws if the object has no buffer.
  explicit Loan(nanobind::handle object);
  ~Loan();
  Loan(const Loan&) = delete;
  Loan& operator=(const Loan&) = delete;

  // The memory from the lowest address of any element to the highest.
  [[nodiscard]] SharedBytes InPlace() const;

  // The elements in row-major order, gathered as they are read, with each word of `word_bytes`
  // reversed. This serves what a layout cannot describe: packed records, and the other byte order.
  [[nodiscard]] SharedBytes Gathered(int word_bytes) const;

 private:
  Py_buffer buffer_{};
};

}  // namespace tenfold::python
