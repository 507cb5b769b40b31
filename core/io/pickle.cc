// A pickle is a program for a stack machine, without jumps. The opcodes are those of Python's
// pickletools module, whose names the comments give.
#include "tenfold/core/io/pickle.h"

#include <bit>
#include <utility>
#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "tenfold/core/io/header.h"

namespace tenfold {
namespace {

class PickleMachine {
 public:
  explicit PickleMachine(std::string_view bytes) : size_(bytes.size()), rest_(bytes) {
    pickle_.nodes.emplace_back();
  }

  absl::StatusOr<Pickle> Run(absl::FunctionRef<absl::Status(int64_t)> take) && {
    // A slot on the stack, in the memo or among a node's items, in a vector that doubles.
    constexpr int64_t kBytesPerOpcode = 16;
    constexpr int64_t kTakenAtOnce = 64 << 10;
    int64_t taken = 0;
    for (int64_t opcodes = 0;; ++opcodes) {
      const int64_t held = std::ssize(pickle_.nodes) * int64_t{sizeof(PickleNode)} +
                           opcodes * kBytesPerOpcode + 4 * std::ssize(memo_);
      if (held > kMaxPickleGraphBytes) {
        return absl::InvalidArgumentError(absl::StrFormat(
            "the pickle's objects take over %d bytes, which is the limit", kMaxPickleGraphBytes));
      }
      if (held > taken) {
        TENFOLD_RETURN_IF_ERROR(take(held + kTakenAtOnce - taken));
        taken = held + kTakenAtOnce;
      }
      const size_t at = size_ - rest_.size();
      const auto opcode = static_cast<uint8_t>(Unsigned(1));
      if (opcode == '.') {  // STOP
        pickle_.root = Pop();
        if (fault_ == nullptr) return std::move(pickle_);
      } else if (!Value(opcode) && !Container(opcode) && !Object(opcode) && !Bookkeeping(opcode)) {
        Fail("it has an unknown opcode");
      }
      if (fault_ != nullptr) {
        return absl::DataLossError(
            absl::StrFormat("the pickle is damaged at its byte %d: %s", at, fault_));
      }
    }
  }

 private:
  using Kind = PickleNode::Kind;
  using Items = decltype(PickleNode::items);
  static constexpr uint32_t kUnset = UINT32_MAX;

  // Each of these four returns whether the opcode is one of its own.
  bool Value(uint8_t opcode) {
    // clang-format off
    switch (opcode) {
      case 'N': stack_.push_back(0); break;                                  // NONE
      case 0x88: Push({Kind::kBool, 1}); break;                              // NEWTRUE
      case 0x89: Push({Kind::kBool, 0}); break;                              // NEWFALSE
      case 'K': Push({Kind::kInt, static_cast<int64_t>(Unsigned(1))}); break;  // BININT1
      case 'M': Push({Kind::kInt, static_cast<int64_t>(Unsigned(2))}); break;  // BININT2
      case 'J': PushInteger(Bytes(4)); break;                                // BININT
      case 0x8a: PushInteger(Counted(1)); break;                             // LONG1
      case 0x8b: PushInteger(Counted(4)); break;                             // LONG4
      case 'I': case 'L': case 'F': PushDecimal(opcode, Line()); break;      // INT, LONG, FLOAT
      case 'G':                                                              // BINFLOAT
        Push({Kind::kFloat, static_cast<int64_t>(__builtin_bswap64(Unsigned(8)))});
        break;
      case 'U': case 0x8c: PushText(Counted(1)); break;  // SHORT_BINSTRING, SHORT_BINUNICODE
      case 'T': case 'X': PushText(Counted(4)); break;   // BINSTRING, BINUNICODE
      case 0x8d: PushText(Counted(8)); break;            // BINUNICODE8
      case 'S': case 'V': PushText(Line()); break;       // STRING, UNICODE; escapes stay
      case 'C': Counted(1); PushOther("bytes"); break;   // SHORT_BINBYTES
      case 'B': Counted(4); PushOther("bytes"); break;   // BINBYTES
      case 0x8e: case 0x96: Counted(8); PushOther("bytes"); break;  // BINBYTES8, BYTEARRAY8
      default: return false;
    }
    // clang-format on
    return true;
  }

  bool Container(uint8_t opcode) {
    // clang-format off
    switch (opcode) {
      case ']': Push({Kind::kList}); break;                             // EMPTY_LIST
      case ')': Push({Kind::kTuple}); break;                            // EMPTY_TUPLE
      case '}': Push({Kind::kDict}); break;                             // EMPTY_DICT
      case 'l': PushWith(Kind::kList, PopMarked()); break;              // LIST
      case 't': PushWith(Kind::kTuple, PopMarked()); break;             // TUPLE
      case 0x85: case 0x86: case 0x87:                                  // TUPLE1 to TUPLE3
        PushWith(Kind::kTuple, PopSome(opcode - 0x84));
        break;
      case 'd': PushWith(Kind::kDict, Paired(PopMarked())); break;      // DICT
      case 'a': Extend(Kind::kList, PopSome(1)); break;                 // APPEND
      case 'e': Extend(Kind::kList, PopMarked()); break;                // APPENDS
      case 's': Extend(Kind::kDict, PopSome(2)); break;                 // SETITEM
      case 'u': Extend(Kind::kDict, Paired(PopMarked())); break;        // SETITEMS
      case 0x8f: PushOther("set"); break;                               // EMPTY_SET
      case 0x90: PopMarked(); break;                                    // ADDITEMS
      case 0x91: PopMarked(); PushOther("frozenset"); break;            // FROZENSET
      default: return false;
    }
    // clang-format on
    return true;
  }

  bool Object(uint8_t opcode) {
    // clang-format off
    switch (opcode) {
      case 'c': PushGlobalOfLines(); break;                             // GLOBAL
      case 0x93: PushWith(Kind::kGlobal, PopSome(2)); break;            // STACK_GLOBAL
      case 0x82: case 0x83: case 0x84:                                  // EXT1, EXT2, EXT4
        Bytes(1U << (opcode - 0x82));
        PushOther("copyreg extension");
        break;
      case 'R': case 0x81: PushObject(PopSome(2)); break;               // REDUCE, NEWOBJ
      case 0x92: Pop(); PushObject(PopSome(2)); break;                  // NEWOBJ_EX
      case 'i': PopMarked(); PushGlobalOfLines(); PushObject(PopSome(1)); break;  // INST
      case 'o': {                                                       // OBJ
        const Items items = PopMarked();
        PushObject({items.empty() ? 0 : items[0]});
        break;
      }
      case 'b': SetState(Pop()); break;                                 // BUILD
      case 'P': PushText(Line()); [[fallthrough]];                      // PERSID
      case 'Q': PushWith(Kind::kPersistentId, PopSome(1)); break;       // BINPERSID
      default: return false;
    }
    // clang-format on
    return true;
  }

  bool Bookkeeping(uint8_t opcode) {
    // clang-format off
    switch (opcode) {
      case 0x80: if (Unsigned(1) > 5) Fail("its protocol is later than 5"); break;  // PROTO
      case 0x95: Bytes(8); break;                                       // FRAME
      case '(': marks_.push_back(stack_.size()); break;                 // MARK
      case '0':                                                         // POP
        if (stack_.size() > floor()) Pop(); else PopMarked();
        break;
      case '1': PopMarked(); break;                                     // POP_MARK
      case '2': stack_.push_back(Top()); break;                         // DUP
      case 'p': Put(DecimalIndex()); break;                             // PUT
      case 'q': Put(Unsigned(1)); break;                                // BINPUT
      case 'r': Put(Unsigned(4)); break;                                // LONG_BINPUT
      case 0x94: Put(memo_.size()); break;                              // MEMOIZE
      case 'g': Get(DecimalIndex()); break;                             // GET
      case 'h': Get(Unsigned(1)); break;                                // BINGET
      case 'j': Get(Unsigned(4)); break;                                // LONG_BINGET
      default: return false;
    }
    // clang-format on
    return true;
  }

  // After a fault, the functions below give empty text, zero and None.
  void Fail(const char* fault) {
    if (fault_ == nullptr) fault_ = fault;
  }

  std::string_view Bytes(uint64_t count) {
    if (count > rest_.size()) {
      Fail("it is cut short");
      return {};
    }
    return std::exchange(rest_, rest_.substr(count)).substr(0, count);
  }
  uint64_t Unsigned(size_t width) { return LittleEndian(Bytes(width)); }
  std::string_view Counted(size_t width) { return Bytes(Unsigned(width)); }

  std::string_view Line() {
    const std::string_view line = Bytes(rest_.find('\n'));
    Bytes(1);
    return line;
  }

  uint64_t DecimalIndex() {
    uint64_t index = 0;
    if (!absl::SimpleAtoi(std::string(Line()), &index)) Fail("an index is no number");
    return index;
  }

  // What lies below the last mark is out of reach.
  [[nodiscard]] size_t floor() const { return marks_.empty() ? 0 : marks_.back(); }

  uint32_t Top() {
    if (stack_.size() > floor()) return stack_.back();
    Fail("its stack is empty");
    return 0;
  }

  uint32_t Pop() {
    const uint32_t top = Top();
    if (stack_.size() > floor()) stack_.pop_back();
    return top;
  }

  Items PopSome(size_t count) {
    Items items(count);
    while (count > 0) items[--count] = Pop();
    return items;
  }

  Items PopMarked() {
    if (marks_.empty()) {
      Fail("a mark is missing");
      return {};
    }
    Items items = PopSome(stack_.size() - floor());
    marks_.pop_back();
    return items;
  }

  Items Paired(Items items) {
    if (items.size() % 2 != 0) Fail("a key has no value");
    return items;
  }

  uint32_t Add(PickleNode node) {
    pickle_.nodes.push_back(std::move(node));
    return pickle_.nodes.size() - 1;
  }
  void Push(PickleNode node) { stack_.push_back(Add(std::move(node))); }
  void PushText(std::string_view text) { Push({.kind = Kind::kText, .text = text}); }
  void PushOther(std::string_view type) { Push({.kind = Kind::kOther, .text = type}); }
  void PushWith(Kind kind, Items items) { Push({.kind = kind, .items = std::move(items)}); }

  // In two's complement, with the lowest byte first.
  void PushInteger(std::string_view bytes) {
    if (bytes.size() > 8) return PushOther("int");
    const size_t unused = bytes.empty() ? 0 : 64 - 8 * bytes.size();
    Push({Kind::kInt, static_cast<int64_t>(LittleEndian(bytes) << unused) >> unused});
  }

  void PushDecimal(uint8_t opcode, std::string_view digits) {
    if (digits == "00" || digits == "01") return Push({Kind::kBool, digits[1] - '0'});
    const std::string text(digits.substr(0, digits.find('L')));
    if (double real = 0; opcode == 'F' && absl::SimpleAtod(text, &real)) {
      return Push({Kind::kFloat, std::bit_cast<int64_t>(real)});
    }
    if (int64_t integer = 0; absl::SimpleAtoi(text, &integer)) return Push({Kind::kInt, integer});
    PushOther("int");
  }

  void PushGlobalOfLines() {
    PushText(Line());
    PushText(Line());
    PushWith(Kind::kGlobal, PopSome(2));
  }

  void PushObject(Items callee_and_arguments) {
    callee_and_arguments.resize(PickleNode::kPartCount);
    PushWith(Kind::kObject, std::move(callee_and_arguments));
  }

  void SetState(uint32_t state) {
    PickleNode& target = pickle_.nodes[Top()];
    if (target.kind == Kind::kObject) target.items[PickleNode::kState] = state;
  }

  // Adds to the list or the dict on top of the stack. An object may be either, or both.
  void Extend(Kind kind, const Items& items) {
    PickleNode* target = &pickle_.nodes[Top()];
    if (target->kind == Kind::kObject) {
      uint32_t& part =
          target->items[kind == Kind::kDict ? PickleNode::kEntries : PickleNode::kAppended];
      if (part == 0) part = Add({kind});
      target = &pickle_.nodes[part];
    }
    if (target->kind != kind) return Fail("it adds items to what cannot hold them");
    target->items.insert(target->items.end(), items.begin(), items.end());
  }

  // Writers count from 0 or 1, so an index is never far beyond the bytes before it.
  void Put(uint64_t index) {
    if (index > size_ - rest_.size() + 256) return Fail("an index of its memo is out of range");
    if (index >= memo_.size()) memo_.resize(index + 1, kUnset);
    memo_[index] = Top();
  }

  void Get(uint64_t index) {
    if (index >= memo_.size() || memo_[index] == kUnset)
      return Fail("it recalls an unknown object");
    stack_.push_back(memo_[index]);
  }

  const size_t size_;
  std::string_view rest_;
  const char* fault_ = nullptr;
  Pickle pickle_;
  std::vector<uint32_t> stack_;
  std::vector<uint32_t> marks_;  // Sizes of the stack.
  std::vector<uint32_t> memo_;
};

}  // namespace

absl::StatusOr<Pickle> ParsePickle(std::string_view bytes,
                                   absl::FunctionRef<absl::Status(int64_t)> take) {
  return PickleMachine(bytes).Run(take);
}

}  // namespace tenfold
