// A server in a child process, on a free loopback port. It is killed on destruction.
#pragma once

#include <sys/types.h>

#include <cstdio>
#include <memory>
#include <string>

namespace tenfold::bench {

class ServerProcess {
 public:
  // Returns once `program` has logged its address. Throws if it exits first.
  explicit ServerProcess(const char* program);
  ~ServerProcess();

  [[nodiscard]] const std::string& address() const { return address_; }
  [[nodiscard]] int64_t PeakResidentKib() const;

 private:
  const std::unique_ptr<FILE, int (*)(FILE*)> log_{std::tmpfile(), std::fclose};
  pid_t pid_ = 0;
  std::string address_;
};

}  // namespace tenfold::bench
