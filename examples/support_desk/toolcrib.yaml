toolkits:
  - toolkit: postgres
    name: desk
    config:
      url: ${DATABASE_URL}
      free_sql: false          # Only the tools below.
      tools:
        my_orders:
          description: The customer's latest orders.
          sql: SELECT id, total FROM orders WHERE customer_id = :me ORDER BY id DESC LIMIT :count
          params:
            me: {type: integer, from: user.subject}
            count: {type: integer, default: 10, maximum: 50}
        refund:
          description: Refund part of an order.
          side_effects: write
          max_affected: 1
          sql: UPDATE orders SET refunded = refunded + :amount::numeric WHERE id = :order AND customer_id = :me RETURNING refunded
          params:
            me: {type: integer, from: user.subject}
            order: {type: integer}
            amount: {type: number, exclusiveMinimum: 0}
roles:
  backend: {act_as: customer}
  customer:
    allow: [desk.*]
    rules:
      - {tools: desk.refund, when: args.amount > 500, then: deny, message: Please write to us about this one.}
      - {tools: desk.refund, when: args.amount <= 20, then: allow, limit: 3/day}
notifications:
  - url: ${WEBHOOK_URL}
