#include "ledger.h"

#include <algorithm>

namespace ledger {

static const std::string fee_account = "bank";

// parse.cpp has a local function of the same name and another body.
extern "C" {
__attribute__((noinline)) static long checked(long cents) { return cents < 1 ? 1 : cents; }
}

template <typename... Cases> struct Match : Cases... {
  using Cases::operator()...;
};
template <typename... Cases> Match(Cases...) -> Match<Cases...>;

void Book::post(const Entry &entry) {
  auto deposit = [&](const Deposit &d) { balances_[d.account] += d.cents; };
  auto transfer = [&](const Transfer &t) {
    long before = total(balances_), fee = checked(fee_->on(t.cents));
    if (balances_.at(t.from) < t.cents + fee)
      throw Overdrawn(t.from);
    balances_[t.from] -= t.cents + fee;
    balances_[t.to] += t.cents;
    balances_[fee_account] += fee;
    if (total(balances_) != before)
      throw std::logic_error("the books do not balance");
  };
  std::visit(Match{deposit, transfer}, entry);
}

void Book::ranked(const std::function<void(const std::string &, long)> &visit) const {
  std::vector<std::pair<std::string, long>> rows(balances_.begin(), balances_.end());
  std::sort(rows.begin(), rows.end(), [](auto &a, auto &b) { return a.second > b.second; });
  for (const auto &[name, cents] : rows)
    visit(name, cents);
}

} // namespace ledger
