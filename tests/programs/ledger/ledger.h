// A small double-entry ledger. It exists to make a compiler emit what is hard to
// round-trip: templates shared between files, exceptions, virtual calls, jump
// tables, thread-locals and same-named local functions.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <stdexcept>
#include <string>
#include <variant>
#include <vector>

namespace ledger {

struct Deposit {
  std::string account;
  long cents;
};

struct Transfer {
  std::string from, to;
  long cents;
};

using Entry = std::variant<Deposit, Transfer>;

struct Overdrawn : std::runtime_error {
  explicit Overdrawn(const std::string &account) : std::runtime_error(account + " is overdrawn") {}
};

struct Fee {
  virtual ~Fee() = default;
  virtual long on(long cents) const = 0;
};

template <long Permille> struct ProportionalFee final : Fee {
  long on(long cents) const override { return cents * Permille / 1000; }
};

// Its static is one object in the whole program only if comdat groups work.
inline int &steps() {
  static int count = 0;
  return count;
}

template <typename Map> __attribute__((noinline)) long total(const Map &balances) {
  long sum = 0;
  for (const auto &[name, cents] : balances)
    sum += cents;
  ++steps();
  return sum;
}

extern thread_local int lines_parsed;

std::vector<Entry> parse(const std::string &text);

class Book {
public:
  explicit Book(std::unique_ptr<Fee> fee) : fee_(std::move(fee)) {}
  void post(const Entry &entry);
  void ranked(const std::function<void(const std::string &, long)> &visit) const;
  const std::map<std::string, long> &balances() const { return balances_; }

private:
  std::unique_ptr<Fee> fee_;
  std::map<std::string, long> balances_;
};

} // namespace ledger
